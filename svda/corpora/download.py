"""Fetching an archive: resumable, verified, and unpacked only inside its folder."""

import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.error
import urllib.request
from pathlib import Path

from svda import progress
from svda.errors import InputError

log = logging.getLogger(__name__)

ATTEMPTS = 3


def fetch(url: str, md5: str, folder: Path) -> None:
    """Unpack the archive at `url` as `folder`, unless that is already there."""
    if folder.exists():
        return
    archive, unpacking = (folder.with_name(f".{folder.name}.{state}") for state in ("download", "unpacking"))
    archive.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _resume(url, archive)
            break
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            if attempt == ATTEMPTS:
                raise InputError(
                    f"cannot download {url}: {error}. Run again to resume, or give --corpus-dir a copy of your own."
                ) from None
    with archive.open("rb") as stream:
        found = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        archive.unlink()
        raise InputError(
            f"{url} has the MD5 checksum {found}, not {md5}, and was removed. Run again, or change --mirror."
        )
    shutil.rmtree(unpacking, ignore_errors=True)
    try:
        _unpack(archive, unpacking)
    except tarfile.TarError as error:
        shutil.rmtree(unpacking, ignore_errors=True)
        raise InputError(f"{url} is not a safe, sound archive: {error}. Change --mirror.") from None
    unpacking.rename(folder)
    archive.unlink()


def _unpack(archive: Path, folder: Path) -> None:
    # tarfile's own filter is missing from Debian 12's Python. Without links, a name says where its file goes.
    with tarfile.open(archive) as tar:
        for member in tar:
            path = folder / member.name
            if not (member.isfile() or member.isdir()) or not path.resolve().is_relative_to(folder.resolve()):
                raise tarfile.TarError(f"'{member.name}' is not a plain file inside its folder")
            if content := tar.extractfile(member):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as output:
                    shutil.copyfileobj(content, output)


def _resume(url: str, archive: Path) -> None:
    have = archive.stat().st_size if archive.exists() else 0
    log.info("downloading %s%s", url, f" from byte {have}" if have else "")
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, headers={"Range": f"bytes={have}-"}), timeout=60)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to fetch
            return
        raise
    with response, archive.open("ab" if response.status == http.HTTPStatus.PARTIAL_CONTENT else "wb") as output:
        blocks = iter(lambda: response.read(1 << 20), b"")
        output.writelines(progress.bar(blocks, url.rpartition("/")[2], (response.length or 0) >> 20, unit="MB"))
        if response.length:
            raise ConnectionError("the connection closed early")
