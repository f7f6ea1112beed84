"""Reading a folder of people: FOLDER/person/[recording/]*."""

import logging
from functools import partial
from pathlib import Path

from svda import progress
from svda.corpora.layout import audio_under
from svda.deploy.audio import Samples, opened, start_of
from svda.deploy.copies import Heard
from svda.deploy.model import Model, SeveralVoices, TooLittleSpeech
from svda.deploy.screening import repeats
from svda.deploy.voice import joined
from svda.errors import InputError, examples
from svda.kernels import cores

log = logging.getLogger(__name__)


def listen(model: Model, folder: str, force: bool = False, strict: bool = True) -> list[Heard]:
    """Embed every file. Those without speech are named and left out, and a repeat counts once.

    A file with several voices is taken for one with `force`, refused if we are `strict`, and otherwise left out.
    """
    if not (root := Path(folder).absolute()).is_dir():
        raise InputError(f"{folder} is not a folder. Give one that is laid out as FOLDER/person/*.wav.")
    found = {path: path.relative_to(root).parts for path in audio_under(root)}
    if loose := [path.name for path, parts in found.items() if len(parts) == 1]:
        log.warning("warning: left out %d files that are in no person's folder: %s", len(loose), examples(loose, 20))

    several: list[str] = []

    def read(path: Path) -> Samples:
        with opened(path) as sound:
            return start_of(sound, model.parts[0].audio.for_sound(sound, model.options.channel))

    def hear(path: Path) -> Heard | None:
        try:
            person, recording, *_ = found[path]
            return Heard(person, recording, model.enroll(path, force=force), str(path), partial(read, path))
        except TooLittleSpeech as error:
            log.warning("warning: left out %s", error)
        except SeveralVoices as error:
            several.append(str(error))
        return None

    paths = [path for path, parts in found.items() if len(parts) > 1]
    heard = list(filter(None, progress.bar(cores.imap(hear, paths), "listening", len(paths))))
    if several and strict:
        more = f" So have {len(several) - 5} more files." if len(several) > 5 else ""
        raise SeveralVoices(" ".join(sorted(several)[:5]) + more)
    for fault in sorted(several):
        log.warning("warning: left out %s", fault)
    if not heard:
        raise InputError(f"{folder} has no speech in any person's folder. Lay it out as FOLDER/person/*.wav.")
    if silent := {path.name for path in root.glob("[!.]*/") if path.is_dir()} - {one.person for one in heard}:
        log.warning("warning: left out %d people who have no speech: %s", len(silent), examples(sorted(silent), 20))
    firsts = [heard[row] for row in repeats(model.parts[0], joined([one.voice for one in heard]))]
    for one, first in zip(heard, firsts):
        if one.person != first.person:
            raise InputError(f"{first.name} and {one.name} are one recording under two names. Remove one of them.")
    return [one for one, first in zip(heard, firsts) if one is first]
