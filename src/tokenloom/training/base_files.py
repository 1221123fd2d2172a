"""What a result takes from its base besides the pipeline: the class, that class's files, and a SentencePiece model."""

from tokenloom.errors import RefusedError
from tokenloom.notices import Notice
from tokenloom.tokenizer import auto, sentencepiece_model
from tokenloom.tokenizer.bundle import CLASS_FILES, Bundle
from tokenloom.training.job import TrainingJob
from tokenloom.training.recipe_checks import SAMPLE_BYTES


def carried_over(job: TrainingJob, base: Bundle, bundle: Bundle) -> tuple[Bundle, list[Notice]]:
    """Each is kept only if it gives the ids of the new tokenizer.json. The warnings say what was not."""
    bundle = bundle.with_files({name: base.files[name] for name in CLASS_FILES if name in base.files})
    bundle, warnings = auto.with_a_class_that_fits(bundle, base)
    if not (name := base.sentencepiece_file):
        return bundle, warnings
    try:
        # A retrained vocabulary shares no scores with the base's.
        model = sentencepiece_model.write(bundle, None if job.recipe.mode == "retrain" else base.files[name])
        texts = [document.text for document in job.sample(SAMPLE_BYTES)]
        sentencepiece_model.prove(bundle, model, texts, base.size if job.recipe.mode == "extend" else 0)
    except RefusedError as error:
        return bundle, [
            *warnings,
            Notice("sentencepiece_lost", f"The base has a {name}, and this version has none. {error}"),
        ]
    return bundle.with_files({name: model}), warnings
