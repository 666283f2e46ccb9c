from .cleaning import clean as clean
from .comparing import compare as compare
from .law import refit as refit
from .overview import status as status
from .sheets import export_sheet as export_sheet
from .sheets import score_sheet as score_sheet
from .validating import validate as validate
