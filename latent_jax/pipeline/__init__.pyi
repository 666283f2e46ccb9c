from .runner import dry_run as dry_run
from .runner import run as run
