"""The file format must outlive changes to the classes that it is read into."""

import dataclasses
import json
import typing
from pathlib import Path

import pytest
import safetensors

import sortal
from sortal.learners import Svm
from sortal.model import codec, file, saved_types

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = FIXTURES / "format1" / "quick.sortal"


def rewritten(change):
    content = file.to_bytes(file.load(QUICK))
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    description = json.loads(header["__metadata__"]["model"])
    change(description)
    return file.pack(json.dumps(description), safetensors.numpy.load(content))


def test_every_part_of_a_model_has_a_tag():
    seen, waiting = set(), [saved_types.TYPES["FittedModel"]]
    while waiting:
        if (hint := waiting.pop()) in seen or hint is codec.Texts:
            continue
        seen.add(hint)
        waiting += [*typing.get_args(hint), *codec._CHOICES.get(hint, ())]
        waiting += codec.field_hints(hint).values() if dataclasses.is_dataclass(hint) else ()
    assert set(filter(dataclasses.is_dataclass, seen)) == set(saved_types.TYPES.values())


def test_a_renamed_class_with_a_new_setting_reads_old_files(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Renamed(Svm):
        patience: int = 7

    monkeypatch.setitem(saved_types.TYPES, "Svm", Renamed)
    monkeypatch.setitem(codec._CHOICES, codec.Learner, (Renamed,))
    monkeypatch.setattr(codec, "saved_fields", codec.saved_fields.__wrapped__)
    assert file.load(QUICK).members[0].recipe.learner == Renamed(0.7, 0.03, 7)


def test_a_missing_field_without_a_default_is_damage():
    with pytest.raises(sortal.SortalError, match="damaged"):
        file.from_bytes(rewritten(lambda model: model.pop("bias")))


@pytest.mark.parametrize("change", [{"patience": 7}, {"type": "Popen"}])
def test_an_unknown_field_or_type_asks_for_an_upgrade(change):
    content = rewritten(lambda model: model["members"][0]["recipe"]["learner"].update(change))
    with pytest.raises(sortal.SortalError, match=r"does not know.*Upgrade sortal"):
        file.from_bytes(content)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.sortal")), ids=lambda path: path.stem)
def test_a_released_model_is_whole_when_it_is_saved_again(path):
    first = file.to_bytes(file.load(path))
    with safetensors.safe_open(path, "numpy") as old:
        before = sorted(old.get_tensor(name).tobytes() for name in old.keys())  # noqa: SIM118
    plain = file.to_bytes(file.from_bytes(first), compress=False)  # as older files are
    after = [array for own in (first, plain) for array in safetensors.numpy.load(own).values()]
    assert set(before) <= {array.tobytes() for array in after}
    assert sortal.Model(file.from_bytes(first)).to_dict() == sortal.load(path).to_dict()
