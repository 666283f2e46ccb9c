from .calibration import calibrate as calibrate
from .concepts import Concepts as Concepts
from .concepts import name_concepts as name_concepts
from .reading import ABSENT as ABSENT
from .reading import Reading as Reading
from .reading import first_positions as first_positions
