"""What a model records of itself, as text: its prototypes, its edits and how it was trained."""

from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.report.metrics_text import metrics_text
from protolens_jax.report.terminal import aligned
from protolens_jax.runtime.errors import listing
from protolens_jax.runtime.records import Prototype
from protolens_jax.runtime.terminal import phrase_text
from protolens_jax.runtime.visible import one_line, visible


def prototypes_text(prototypes: Sequence[Prototype]) -> str:
    rows = [
        [
            str(p.id),
            one_line(p.label, 40),
            f"{p.weights[p.label]:.2f}",
            f"{p.usage:.0%}",
            "-" if p.n_texts is None else str(p.n_texts),
            f"{p.examples[0].similarity:.2f}",
            phrase_text(p.text, p),
        ]
        for p in prototypes
    ]
    return "\n".join(aligned([["id", "class", "weight", "usage", "texts", "cosine", "phrase"], *rows], left=(1, 6)))


_OTHER_ROWS = {"validation": ", with {:,} more held out", "guessed": ", with guessed labels for {:,} more"}


def _update_text(edit: Mapping[str, Any]) -> str:
    text = f"Updated on {edit['training_rows']:,} rows, with {len(edit['new_classes'])} new class(es)"
    if edit["new_classes"]:
        text += f" ({listing(edit['new_classes'])})"
    text += f". All {edit['kept_prototypes']} prototypes keep their ids, phrases and names"
    text += f", and {len(edit['new_prototypes'])} are new"
    if edit["absent_classes"]:
        text += f". With no rows, {listing(edit['absent_classes'])} were kept from their phrases alone, so check them"
    return text


def _speed_up_text(edit: Mapping[str, Any]) -> str:
    texts = f"{edit['held_out_texts']:,} held-out texts"
    if edit["max_loss"] is None:
        text = f"Replaced the transformer by a student, judged on {texts}"
    else:
        text = f"Added a student. Of {texts} it passes {edit['passed_on']:.1%} to the transformer"
    return (
        f"{text}. {edit['agreement']:.1%} get the transformer's answer, and the expected loss of accuracy is "
        f"{edit['expected_loss']:.4f}"
    )


def edit_text(edit: Mapping[str, Any]) -> str:
    """Describe one entry of `Provenance.edits`."""
    match edit["kind"]:
        case "name":
            text = f"Named prototype {edit['id']}"
            if "name" in edit:
                text += f" {one_line(edit['name'] or '')!r}"
        case "remove" | "prune":
            ids = [entry["id"] for entry in edit["removed"]]
            text = f"Removed {len(ids)} prototype(s): {listing(ids)}".rstrip(": ")
        case "add":
            phrase = f' "{one_line(edit["phrase"], 60)}"' if "phrase" in edit else ""
            text = f"Added prototype {edit['id']}{phrase} for {one_line(edit['label'])}"
        case "ignore":
            phrases = listing([one_line(phrase, 60) for phrase in edit["phrases"]], 5)
            text = f"From now on ignoring {phrases}, and without {edit['prototypes']} prototype(s) for that"
        case "weight":
            text = f"Set the weight of prototype {edit['id']} to {edit['weight']:g}"
        case "update":
            text = _update_text(edit)
        case "own parameters":
            text = "Made from parameters that were trained elsewhere"
        case "speed up":
            text = _speed_up_text(edit)
        case _:
            text = "Refitted the head"
    if "accuracy_after" in edit:
        before = edit["accuracy_before"]
        after = edit["accuracy_after"]
        text += f". Accuracy on {edit['rows']:,} held-out rows: {before:.4f} before, {after:.4f} after"
    return visible(text + ".")


def shortcut_text(shortcut: Mapping[str, Any]) -> str:
    """Describe one entry of `Provenance.shortcuts`."""
    phrase = one_line(shortcut["phrase"], 60)
    label = one_line(shortcut["label"])
    return f'"{phrase}" is in {shortcut["texts"]:,} texts, and {shortcut["share"]:.0%} of those are {label}'


def _reader_text(info: Mapping[str, Any]) -> str:
    if info["moods"] is None:
        return "Opinion reader: not used"
    if info["rating"]:
        return "Opinion reader: used, since its mood predicts the ratings"
    pairs = (f"{one_line(name)}: {mood}" for name, mood in zip(info["classes"], info["moods"], strict=True))
    return f"Opinion reader: used, since its mood predicts the labels ({'; '.join(pairs)})"


def _encoder_text(info: Mapping[str, Any]) -> str:
    details = [f"{name} {one_line(info[name])}" for name in ("revision", "dtype") if info.get(name)]
    return "Encoder: " + ", ".join([one_line(info["encoder"], 200), *details])


def _targets_text(info: Mapping[str, Any]) -> str:
    if info["rating"]:
        return "Rates from {:g} to {:g}".format(*info["rating"])
    form = "any number of them" if info["several_labels"] else "one"
    return f"Classes: {len(info['classes'])}, with {form} for each text: {visible(listing(info['classes']))}"


def _training_text(info: Mapping[str, Any]) -> str:
    if info["trained"] is None:
        return "It was trained before models recorded their date, version and data."
    rows = info["rows"]
    other_rows = "".join(form.format(rows[name]) for name, form in _OTHER_ROWS.items() if rows.get(name))
    return f"Trained: {info['trained']}, by version {info['version']}, on {rows['training']:,} rows{other_rows}"


def info_text(info: Mapping[str, Any]) -> str:
    lines = [
        _encoder_text(info),
        _targets_text(info),
        _reader_text(info),
        f"Prototypes: {info['prototypes']}",
        _training_text(info),
    ]
    lines += [f"Shortcut: {shortcut_text(shortcut)}" for shortcut in info["shortcuts"]]
    lines.append("Edits:" if info["edits"] else "Edits: none")
    lines += [f"  {edit['date']}  {edit_text(edit)}" for edit in info["edits"]]
    if info["scores"] is None:
        lines.append("Its accuracy is unmeasured.")
    else:
        lines += ["", metrics_text(info["scores"], "Held out")]
    return "\n".join(lines)
