"""Where compiled code and locks are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tiebreak")
    return Path(os.environ.get("TIEBREAK_CACHE_DIR") or usual).expanduser().absolute()
