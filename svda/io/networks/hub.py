"""Finding a network: a file, or OWNER/MODEL[/FILE.onnx][@REVISION] on Hugging Face."""

import logging
import os
import re
from typing import NamedTuple

from svda.errors import InputError, examples
from svda.io.lineage import read_notes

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


def _download(name: str) -> Found:
    import huggingface_hub as hub

    parts = _NAME.fullmatch(name)
    assert parts
    model, file, revision = parts["model"], parts["file"], parts["revision"]
    try:
        if not file:
            found = hub.model_info(model, revision=revision)
            choices = [entry.rfilename for entry in found.siblings or () if entry.rfilename.endswith(".onnx")]
            if len(choices) != 1:
                advice = f"Name one, as in {model}/{choices[0]}" if choices else "Choose a model that has one"
                raise InputError(
                    f"{model} has {len(choices)} ONNX files{': ' * bool(choices)}{examples(choices)}. {advice}."
                )
            file, revision = choices[0], found.sha
        path = hub.hf_hub_download(model, file, revision=revision)
    except InputError:
        raise
    except Exception as error:  # the hub's own errors, and those of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0].rstrip(".")[:200]
        raise InputError(
            f"cannot get {name} from Hugging Face ({cause}). Check the name and the connection, or give a file."
        ) from None
    # The cache keeps each file under the commit that it belongs to.
    pinned = f"{model}/{file}@{os.path.basename(path.removesuffix(file).rstrip('/'))}"
    log.info("using %s", pinned)
    return Found(path, pinned)
