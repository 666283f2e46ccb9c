from .commands import run as run
from .comparing import compare as compare
from .dry import dry_run as dry_run
from .refitting import refit as refit
from .sheets import export_sheet as export_sheet
from .sheets import score_sheet as score_sheet
