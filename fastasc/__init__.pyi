"""What ``__init__.py`` imports late, for type checkers and editors."""

from fastasc import ops as ops
from fastasc.benchmark.kernels import bench as bench
from fastasc.data.dataset import Dataset as Dataset
from fastasc.data.events import Event as Event
from fastasc.data.layouts import open_dataset as open_dataset
from fastasc.data.taxonomy import LEAF as LEAF
from fastasc.data.taxonomy import PARENT as PARENT
from fastasc.data.taxonomy import Taxonomy as Taxonomy
from fastasc.errors import DeviceError as DeviceError
from fastasc.errors import InputError as InputError
from fastasc.frontend.backbone import Backbone as Backbone
from fastasc.frontend.logmel import LogMel as LogMel
from fastasc.frontend.waveforms import logmel as logmel
from fastasc.frontend.waveforms import mfcc as mfcc
from fastasc.frontend.waveforms import resample as resample
from fastasc.learning.event_metrics import EventReport as EventReport
from fastasc.learning.metrics import CrossValidation as CrossValidation
from fastasc.learning.metrics import Report as Report
from fastasc.learning.model import Model as Model
from fastasc.learning.model import Stream as Stream
from fastasc.learning.model_file import load as load
from fastasc.learning.model_file import save as save
from fastasc.learning.recipe import Gmm as Gmm
from fastasc.learning.recipe import Recipe as Recipe
from fastasc.learning.recipe import Stage as Stage
from fastasc.learning.recipe_file import as_toml as as_toml
from fastasc.learning.tag_metrics import TagReport as TagReport
from fastasc.workflows.answer import Prediction as Prediction
from fastasc.workflows.answer import Stretch as Stretch
from fastasc.workflows.compare import Comparison as Comparison
from fastasc.workflows.compare import compare as compare
from fastasc.workflows.corpus import corpus as corpus
from fastasc.workflows.crossval import crossval as crossval
from fastasc.workflows.demo import demo as demo
from fastasc.workflows.detect import EventStream as EventStream
from fastasc.workflows.detect import detect as detect
from fastasc.workflows.evaluate import evaluate as evaluate
from fastasc.workflows.export import export as export
from fastasc.workflows.features import features as features
from fastasc.workflows.info import info as info
from fastasc.workflows.predict import predict as predict
from fastasc.workflows.timeline import timeline as timeline
from fastasc.workflows.train import train as train

eval = evaluate
