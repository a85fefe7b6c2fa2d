"""A new build's index takes longer to make than ingest takes to import, so it is begun first."""

import os
import resource
import shutil

from cutaway.model.registry import METHODS
from cutaway.spool.session import Session
from cutaway.symbols.indexes import begin_index


def begin_to_index_program(session: Session) -> None:
    """Only the executable that was launched is sure to be in the samples."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return  # Where room runs out, an import raises an error, but the indexer aborts.
    run, is_launched = session.run, session.verdict is not None
    is_sampled = any(METHODS[name].is_sampled for name in run.methods)
    if is_launched and is_sampled and run.command and (program := shutil.which(run.command[0])):
        begin_index(os.path.realpath(program))
