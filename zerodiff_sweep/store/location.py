"""Tells a sweep's folder, also after a move, from a copy of it."""

import socket
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Location:
    """A folder stores its own. A copy then holds a location that is another folder's."""

    host: str
    path: str
    device: int
    inode: int

    @classmethod
    def of(cls, folder: Path) -> Location:
        stat = folder.stat()
        return cls(socket.gethostname(), str(folder), stat.st_dev, stat.st_ino)

    def is_copy_of(self, earlier: Location) -> bool:
        """In doubt it is a copy, since a copy loses no result and can harm no other folder."""
        if self.inode == earlier.inode:  # renamed, or on a disk that several machines share
            return False
        if self.host != earlier.host:
            return True
        if self.path == earlier.path:  # restored, or on a disk whose inodes do not last
            return False
        moved_to_another_disk = self.device != earlier.device and not Path(earlier.path).exists()
        return not moved_to_another_disk
