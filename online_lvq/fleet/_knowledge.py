"""What a fleet knows, without its machines and their history, as a file for another site to start from."""

import contextlib
import os

from online_lvq._storage import archive
from online_lvq.fleet._cases import MOST_PROTOTYPES
from online_lvq.fleet._machine import GROUP
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._store import Store
from online_lvq.fleet._store.files import OwnedFile


def write_knowledge(pipeline: Pipeline, path: str | os.PathLike[str]) -> None:
    store = pipeline.store
    with contextlib.closing(OwnedFile(None)) as file:
        copy = Store(file.connection)
        for name in ("shared", "history_mb", "normal_classes"):
            copy.put_setting(name, store.setting(name))
        for model in store.log.models():
            if model.startswith(GROUP):
                copy.log.replace(model, archive.pack(pipeline.groups.classifiers.get(model).engine.to_part()))
        for model in store.cases.models():
            for case in store.cases.labelled(model, MOST_PROTOTYPES):
                names = copy.packer.pack_names(store.packer.names(case.names))
                copy.cases.put(
                    case._replace(key=None, start=0, end=0, event=None, names=names, footprint=b"")
                )
        copy.commit()
        file.copy_to(path)
