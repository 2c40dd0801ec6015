"""What a model records of itself, as text."""

from collections.abc import Mapping
from typing import Any

from protolens_jax.report.terminal import metrics_text
from protolens_jax.runtime.errors import listing
from protolens_jax.text.display import one_line, visible

_OTHER_ROWS = {"validation": ", with {:,} more held out", "guessed": ", with guessed labels for {:,} more"}


def edit_text(edit: Mapping[str, Any]) -> str:
    """One entry of `Provenance.edits`."""
    match edit["kind"]:
        case "name":
            text = f"Named prototype {edit['id']}" + (f" {one_line(edit['name'] or '')!r}" if "name" in edit else "")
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
            text = (
                f"Updated on {edit['training_rows']:,} rows, with {len(edit['new_classes'])} new class(es)"
                + f" ({listing(edit['new_classes'])})" * bool(edit["new_classes"])
                + f". All {edit['kept_prototypes']} prototypes keep their ids, phrases and names, and "
                f"{len(edit['new_prototypes'])} are new"
                + f". With no rows, {listing(edit['absent_classes'])} were kept from their phrases alone, so check them"
                * bool(edit["absent_classes"])
            )
        case "speed up":
            text = (
                f"Added a student. Of {edit['held_out_texts']:,} held-out texts it passes {edit['passed_on']:.1%} to "
                "the transformer"
                if edit["max_loss"] is not None
                else f"Replaced the transformer by a student, judged on {edit['held_out_texts']:,} held-out texts"
            ) + (
                f". {edit['agreement']:.1%} get the transformer's answer, and the expected loss of accuracy is "
                f"{edit['expected_loss']:.4f}"
            )
        case _:
            text = "Refitted the head"
    if "accuracy_after" in edit:
        before, after = edit["accuracy_before"], edit["accuracy_after"]
        text += f". Accuracy on {edit['rows']:,} held-out rows: {before:.4f} before, {after:.4f} after"
    return visible(text + ".")


def shortcut_text(shortcut: Mapping[str, Any]) -> str:
    """One entry of `Provenance.shortcuts`."""
    phrase, label = one_line(shortcut["phrase"], 60), one_line(shortcut["label"])
    return f'"{phrase}" is in {shortcut["texts"]:,} texts, and {shortcut["share"]:.0%} of those are {label}'


def info_text(info: Mapping[str, Any]) -> str:
    form = "any number of them" if info["several_labels"] else "one"
    lines = [
        f"Encoder: {one_line(info['encoder'], 200)}"
        + "".join(f", {name} {one_line(info[name])}" for name in ("revision", "dtype") if info.get(name)),
        "Rates from {:g} to {:g}".format(*info["rating"])
        if info["rating"]
        else f"Classes: {len(info['classes'])}, with {form} for each text: {visible(listing(info['classes']))}",
        f"Prototypes: {info['prototypes']}",
    ]
    if info["trained"] is None:
        lines.append("It was trained before models recorded their date, version and data.")
    else:
        rows = info["rows"]
        lines.append(
            f"Trained: {info['trained']}, by version {info['version']}, on {rows['training']:,} rows"
            + "".join(_OTHER_ROWS[name].format(rows[name]) for name in _OTHER_ROWS if rows.get(name))
        )
    lines += [f"Shortcut: {shortcut_text(shortcut)}" for shortcut in info["shortcuts"]]
    lines += ["Edits:" if info["edits"] else "Edits: none", *(f"  {e['date']}  {edit_text(e)}" for e in info["edits"])]
    lines += ["Its accuracy is unmeasured."] * (info["scores"] is None)
    return "\n".join(lines + ([] if info["scores"] is None else ["", metrics_text(info["scores"], "Held out")]))
