from .activations import Activations as Activations
from .activations import ActivationWriter as ActivationWriter
from .model_pass import Consumer as Consumer
from .model_pass import run_model as run_model
from .statistics import StatisticsWriter as StatisticsWriter
