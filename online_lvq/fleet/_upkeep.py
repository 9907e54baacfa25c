"""What a fleet does between readings."""

import time

from online_lvq._signals.clock import log
from online_lvq._storage.part import CheckpointError
from online_lvq.fleet._alarms import DETECTOR
from online_lvq.fleet._cutters import CUTTER
from online_lvq.fleet._group import STEP
from online_lvq.fleet._models import Models
from online_lvq.fleet._pipeline import Pipeline


def sweep(pipeline: Pipeline) -> None:
    """Look for silent machines and ended mutes, unless a service does that."""
    if pipeline.history.is_on and not pipeline.watch.is_hosted:
        pipeline.watch.sweep(time.time())


def relearn(pipeline: Pipeline) -> bool:
    """Take one short step in any correction that is not learned yet. Says whether there was one."""
    names = pipeline.store.log.stale_models()
    if not names:
        return False
    name, classifiers = names[0], pipeline.groups.classifiers
    try:
        is_done = classifiers.relearn(name, STEP, strictly=False)
    except CheckpointError as error:
        log.error("the model %.300s cannot unlearn a corrected label: %.300s", name, error)
        pipeline.store.log.keep_latest_checkpoint(name)
        classifiers.forget_all()
        return True
    if is_done and not pipeline.groups.are_shared:
        pipeline.machines.edit(name).stats.follow(classifiers.get(name).engine)
    return True


def models_of(pipeline: Pipeline, name: str) -> Models:
    if name.startswith(DETECTOR):
        return pipeline.alarms.detectors
    return pipeline.cutters.models if name.startswith(CUTTER) else pipeline.groups.classifiers


def write_all(pipeline: Pipeline) -> None:
    """Put all that has changed in RAM into the open transaction."""
    for models in pipeline.models:
        models.write_all()
    pipeline.machines.write_all()
