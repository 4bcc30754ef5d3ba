"""The lock under which plugins start and compile."""

import os
import threading

# Backends compile one graph at a time, and a fork never lands in the middle of that.
compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )
