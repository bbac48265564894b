"""The state directory: keys, the CA, the database, and a note from each running gateway.

Any number of processes may use one directory at once. Every file is written whole and then renamed
into place, and whatever must be made only once is made under a lock.
"""

from gateway.storage.state.directory import StateError, default_path
from gateway.storage.state.running import Running
from gateway.storage.state.state import State

__all__ = ["Running", "State", "StateError", "default_path"]
