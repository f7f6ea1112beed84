"""Finding a network: a file, or OWNER/MODEL[/FILE.onnx][@REVISION] on Hugging Face."""

import logging
import os
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from svda.errors import InputError, examples
from svda.io.lineage import read_notes
from svda.io.networks.onnx import weight_files
from svda.io.networks.runtime import onnx_runtime

log = logging.getLogger(__name__)

_NAME = re.compile(r"(?P<model>\w[\w.-]*/(?![^/@]*\.onnx(@|$))\w[\w.-]*)(/(?P<file>[^@]+\.onnx))?(@(?P<revision>\S+))?")
_PUBLISHERS = {"wespeaker": "wespeaker"}


class Found(NamedTuple):
    path: str
    pinned: str = ""  # a name for exactly this file on Hugging Face, if it came from there

    @property
    def family(self) -> str:
        """The toolkit that published it, where the name tells. Their own exports have no metadata."""
        return _PUBLISHERS.get(self.pinned.partition("/")[0].lower(), "")


def is_hub_name(name: str) -> bool:
    """A mistyped path in a folder that exists is never sent anywhere."""
    return bool(_NAME.fullmatch(name)) and not os.path.lexists(name.partition("/")[0])


def find_network(name: str) -> Found:
    if is_hub_name(name):
        return _download(name)
    if not os.path.isfile(name):
        raise InputError(f"{name} is not a file. Give an ONNX file, or a Hugging Face name such as OWNER/MODEL.")
    return Found(os.path.abspath(name), read_notes(name).get("pinned", ""))


def credit(pinned: str) -> str:
    """Give the model's page, which has its authors and its licence, and the very file."""
    if not (parts := _NAME.fullmatch(pinned)):
        return ""
    return f"https://huggingface.co/{parts['model']}, file {parts['file']}, revision {parts['revision']}"


def _download(name: str) -> Found:
    import huggingface_hub as hub

    onnx_runtime(name)  # or the download would be of no use
    parts = _NAME.fullmatch(name)
    assert parts
    model, file, revision = parts["model"], parts["file"], parts["revision"]
    try:
        if not file:
            listed = hub.model_info(model, revision=revision, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT).siblings
            file = _only_network(model, [entry.rfilename for entry in listed or ()])
        path = hub.hf_hub_download(model, file, revision=revision)
        # The cache keeps each file under the commit that it belongs to.
        commit = os.path.basename(path.removesuffix(file).rstrip("/"))
        for weights in weight_files(path):
            hub.hf_hub_download(model, str(PurePosixPath(file).with_name(weights.name)), revision=commit)
    except InputError:
        raise
    except Exception as error:  # the hub's own errors, and those of whichever HTTP library it uses
        if not (cached := _from_cache(model, parts["file"], revision)):
            raise InputError(f"cannot get {name} from Hugging Face: {_explain(error, model)}") from None
        path, file, commit = cached
    log.info("using %s", pinned := f"{model}/{file}@{commit}")
    return Found(path, pinned)


def _only_network(model: str, files: list[str]) -> str:
    if len(choices := [file for file in files if file.endswith(".onnx")]) != 1:
        advice = f"Name one, as in {model}/{choices[0]}" if choices else "Choose a model that has one"
        raise InputError(f"{model} has {len(choices)} ONNX files{': ' * bool(choices)}{examples(choices)}. {advice}.")
    return choices[0]


def _from_cache(model: str, file: str | None, revision: str | None) -> tuple[str, str, str] | None:
    """Return the path, the file and the commit of an earlier download, which needs no connection."""
    import huggingface_hub as hub

    repos = hub.scan_cache_dir().repos if os.path.isdir(hub.constants.HF_HUB_CACHE) else ()
    copies = [copy for repo in repos if (repo.repo_type, repo.repo_id) == ("model", model) for copy in repo.revisions]
    for copy in sorted(copies, key=lambda copy: (bool(copy.refs), copy.last_modified), reverse=True):
        held = [path.relative_to(copy.snapshot_path).as_posix() for path in copy.snapshot_path.rglob("*.onnx")]
        # A download by its commit is on no branch. The latest of those stands in for the main one.
        if (revision or "main") in (copy.commit_hash, *(copy.refs or ["main"])) and (file in held if file else held):
            file = file or _only_network(model, held)
            path = str(copy.snapshot_path / file)
            if all(weights.exists() for weights in weight_files(path)):
                return path, file, copy.commit_hash
    return None


def _explain(error: Exception, model: str) -> str:
    from huggingface_hub import constants, errors

    if isinstance(error, errors.GatedRepoError):
        return (
            f"the model is gated. Accept its terms at https://huggingface.co/{model}, and set HF_TOKEN to your token."
        )
    # The hub answers a stranger with 401 whether a model is private or absent.
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status == 401 or isinstance(error, errors.RepositoryNotFoundError):
        return "it has no public model of that name. Check the spelling; for a private one, set HF_TOKEN to your token."
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set, and it has not been downloaded before. Unset that, or give a file."
    cause = " ".join(str(error).split()).rstrip(".")[:300]
    return f"{cause}. Check the name and the connection, or give a file."
