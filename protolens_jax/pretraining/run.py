"""Train each shipped model from its sources, save it and score it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from protolens_jax.config.settings import LARGE, TOPICS
from protolens_jax.pretraining.curriculum import Lessons, plan_large_head, plan_stages, plan_window_head, plan_windows
from protolens_jax.pretraining.fillers import Fillers
from protolens_jax.pretraining.large_head import fit_large_reader, validate_window_reader
from protolens_jax.pretraining.mood_teacher import label_sentences_of, soften_labels, train_teacher
from protolens_jax.pretraining.reader import train_reader
from protolens_jax.pretraining.sources import read_public_opinions
from protolens_jax.pretraining.tagger import train_tagger
from protolens_jax.pretraining.tagger_sources import gather_frames, read_texts_without_names, split_frames
from protolens_jax.pretraining.topic_adapter import TopicLessons, train_topic_adapter
from protolens_jax.pretraining.topic_sentences import read_points, read_topic_sentences
from protolens_jax.pretraining.topic_teacher import teach_vectors
from protolens_jax.pretraining.topics import train_topic_heads, validate_topic_heads
from protolens_jax.pretraining.validation import validate_reader, validate_tagger
from protolens_jax.pretraining.window_reader import train_window_reader
from protolens_jax.reader.adapter import dequantise_adapter, merge_adapter, quantise_adapter
from protolens_jax.reader.people import read_people
from protolens_jax.reader.reader import CUTTER, WEIGHTS, default_encoder, load_for_onnx, load_reader
from protolens_jax.reader.sentences import Sentence, read_written_opinions
from protolens_jax.reader.windows import load_window_reader
from protolens_jax.runtime.tensors import read_tensors
from protolens_jax.tagger.tagger import Tagger
from protolens_jax.topics.heads import Reach
from protolens_jax.topics.reader import WordEncoder
from protolens_jax.training.reader_head import refit_head
from protolens_jax.training.resuming import file_for, save_arrays

_E5_LARGE = "intfloat/e5-large-v2@f169b11e22de13617baa190a028a32f3493550b6"
"""This encoder gives the tagger what it knows of words."""
_TEACHERS = (_E5_LARGE, "FacebookAI/roberta-large@722cf37b1afa9454edce342e7895e588b6ff1d59")
"""These two err on different sentences, so together they are better than either."""
_RANK = 32
"""With this rank, the reader's weights are 2.7 MB."""
_REVIEWS = ("cebab", "vader_products")
"""The public sources whose sentences the teachers label."""
_RATED = ("vader_products", "vader_tweets")
"""Those whose own labels the reader learns."""
_TAGGER_STEPS = 5000
_TOPIC_TEACHER = "sentence-transformers/all-mpnet-base-v2@e8c3b32edf5434bc2275fc9bab85f82640a19130"
_LONGEST_CLAUSE = 28
"""The topic reader learns from clauses of up to this many words."""


class Sources(NamedTuple):
    """What the models learn from.

    Attributes:
        folder: Where the model-written sentences are.
        fields: Those that are ordinary opinions in some field.
        kinds: Those that each show one kind of sentence, and whose labels no teacher may change.
        people: Those about kinds of people that are for training, and `held_out_people` the others.
        public: Sentences that people labelled.
        without_names: Public texts whose publishers took the names out.
    """

    folder: Path
    fields: list[Sentence]
    kinds: list[Sentence]
    people: list[Sentence]
    held_out_people: list[Sentence]
    public: list[Sentence]
    without_names: list[str]


def read_sources(sentences: Path, data: Path) -> Sources:
    opinions = sentences / "opinions"
    return Sources(
        folder=sentences,
        fields=read_written_opinions(opinions / "fields"),
        kinds=read_written_opinions(opinions / "kinds"),
        people=read_people(opinions / "people", held_out=False),
        held_out_people=read_people(opinions / "people", held_out=True),
        public=read_public_opinions(data),
        without_names=read_texts_without_names(data),
    )


def make_tagger(sources: Sources, folder: Path, weights: Path) -> dict[str, float]:
    """Train the tagger, with its checkpoints in `folder`. Write its `weights`, and give its validation figures."""
    taught = file_for(folder, "names-{}.json", sources.public)
    frames = gather_frames(
        sources.folder, sources.fields + sources.kinds, sources.public, sources.without_names, taught
    )
    training, validation = split_frames(frames)
    stored = train_tagger(
        load_for_onnx(_E5_LARGE), training, Fillers(sources.folder, held_out=False), _TAGGER_STEPS, folder
    )
    save_arrays(stored, weights)
    return validate_tagger(Tagger(stored), validation, Fillers(sources.folder, held_out=True))


def _for_training(sentences: Sequence[Sentence]) -> list[Sentence]:
    return [sentence for sentence in sentences if not sentence.is_held_out]


def _held_out(sources: Sources) -> list[Sentence]:
    ordinary = sources.public + sources.fields + sources.kinds
    return [sentence for sentence in ordinary if sentence.is_held_out] + sources.held_out_people


def _prepare_lessons(sources: Sources, folder: Path) -> Lessons:
    """Train the teachers, and give the sentences with their verdicts."""
    public = _for_training(sources.public)
    fields = _for_training(sources.fields)
    teachers = [train_teacher(load_for_onnx(name), public, fields, folder) for name in _TEACHERS]
    return Lessons(
        written=soften_labels(fields, teachers, folder) + _for_training(sources.kinds),
        reviews=label_sentences_of([one for one in public if one.source in _REVIEWS], teachers, folder),
        hard=soften_labels([one for one in public if one.is_hard], teachers, folder),
        rated=[one for one in public if one.source in _RATED],
        people=sources.people,
    )


def _refit_window_head(sources: Sources, folder: Path, weights: Path) -> None:
    """Replace the head of the windows in the file of `weights`."""
    ordinary = _for_training(sources.fields + sources.kinds + sources.public)
    people, others = plan_window_head(sources.people, ordinary, Fillers(sources.folder, held_out=False))
    stored = read_tensors(weights.read_bytes())
    stored["windows"]["head"] = refit_head(load_window_reader(default_encoder(), weights), people, others, folder)
    save_arrays(stored, weights)


def make_reader(sources: Sources, folder: Path, weights: Path) -> dict[str, float]:
    """Train the reader, with its checkpoints in `folder`. Write its `weights`, and give its validation figures."""
    lessons = _prepare_lessons(sources, folder / "teacher")
    fillers = Fillers(sources.folder, held_out=False)
    stages = plan_stages(lessons, fillers)
    trained = train_reader(default_encoder(), _RANK, stages, folder)
    adapter = quantise_adapter(trained["adapter"])
    sentences = plan_windows(stages[-1], lessons, fillers)
    of_people = {sentence.source for sentence in lessons.people}
    windows = train_window_reader(default_encoder(), dequantise_adapter(adapter), sentences, of_people, folder)
    save_arrays(trained | {"adapter": adapter, "windows": windows}, weights)
    _refit_window_head(sources, folder, weights)
    return validate_reader(load_reader(default_encoder(), weights), _held_out(sources), folder)


def make_large_head(sources: Sources, folder: Path, weights: Path) -> dict[str, float]:
    """Add the large encoder's head to the reader's `weights`, or else to a copy of the package's. Give its figures.

    That reader is its teacher.
    """
    of_the_reader = weights if weights.exists() else WEIGHTS
    teachers = [load_reader(default_encoder(), of_the_reader)]
    public = _for_training(sources.public)
    lessons = Lessons(
        written=_for_training(sources.fields + sources.kinds),
        reviews=label_sentences_of([one for one in public if one.source in _REVIEWS], teachers, folder),
        hard=soften_labels([one for one in public if one.is_hard], teachers, folder),
        rated=[],
        people=sources.people,
    )
    groups = plan_large_head(lessons, Fillers(sources.folder, held_out=False))
    reader = fit_large_reader(load_for_onnx(LARGE), groups, folder)
    (written, _), (reviews, _), _, (people, _) = groups
    reader = reader._replace(head=refit_head(reader, people, written + reviews, folder))

    stored = read_tensors(of_the_reader.read_bytes())
    save_arrays(stored | {"large": {"head": reader.head, "mood_axes": reader.mood_axes}}, weights)
    return validate_window_reader(reader, _held_out(sources), folder)


def _clauses_for_topics(sources: Sources) -> list[str]:
    """Gather the clauses whose vectors the topic reader learns from its teacher."""
    written = [part.text for sentence in _for_training(sources.fields) for part in sentence.parts]
    reviews = [one.text for one in _for_training(sources.public) if one.is_hard or one.source in _REVIEWS]
    public = [review[start:end] for review in reviews for start, end in CUTTER.sentence_spans(review)]
    fitting = {clause for clause in written + public if len(clause.split()) <= _LONGEST_CLAUSE and "{" not in clause}
    return sorted(fitting)


def make_topic_reader(sources: Sources, folder: Path, weights: Path) -> dict[str, float]:
    """Train the topic reader, with its checkpoints in `folder`. Write its `weights`, and give its figures."""
    points = read_points(sources.folder / "topics" / "points")
    marked = read_topic_sentences(sources.folder / "topics" / "marked", held_out=False)
    encoder = load_for_onnx(TOPICS)
    clauses = _clauses_for_topics(sources)
    wanted, proxies = teach_vectors(load_for_onnx(_TOPIC_TEACHER), encoder, points, clauses, folder)
    padding = sorted({" ".join(one.words) for one in marked if one.reach in (Reach.VERDICT, Reach.EMPTY)})
    lessons = TopicLessons(points, padding, clauses, wanted, proxies)
    adapter = quantise_adapter(train_topic_adapter(encoder, lessons, folder))

    encode = WordEncoder(merge_adapter(encoder, dequantise_adapter(adapter)))
    heads = train_topic_heads(encode, marked)
    save_arrays({"adapter": adapter} | heads, weights)
    held_out = read_topic_sentences(sources.folder / "topics" / "marked", held_out=True)
    return validate_topic_heads(encode, heads, held_out)
