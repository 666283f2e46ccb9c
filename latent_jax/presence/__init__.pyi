from .calibration import calibrate as calibrate
from .concepts import Concepts as Concepts
from .concepts import summarise as summarise
from .concepts import verified as verified
from .reading import ABSENT as ABSENT
from .reading import Reading as Reading
from .reading import first_positions as first_positions
from .sampling import help_to_sample as help_to_sample
