"""Telling trouble of the worker's machine from a mistake in the work. The operator has to mend it, so the run waits."""

import errno
import os
import shutil
from pathlib import Path

from towpath.contracts import limits
from towpath.git import GitError

_CAUSES = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_NO_ROOM = 16 * limits.MIB


def trouble_in(error: BaseException) -> str | None:
    """Say what is wrong with the machine, if that is what the error is about."""
    for cause in _CAUSES:
        text = os.strerror(cause)
        if (isinstance(error, OSError) and error.errno == cause) or (
            isinstance(error, GitError) and text in error.message
        ):
            return f"the worker's machine is in trouble: {text}. Put that right, and resume"
    return None


def raise_if_disk_is_full(folder: Path, output: str) -> None:
    """A command's words alone do not show that, since a test may print them."""
    if "no space left on device" in output.lower() and shutil.disk_usage(folder).free < _NO_ROOM:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
