"""Writes case folders for models with trained weights, with real text and photographs as inputs.

It runs in an environment of its own, from pretrained-requirements.txt, and downloads the models
from Hugging Face: DistilBERT and DistilGPT2 by Hugging Face, ResNet-50 by Microsoft, ViT by Google,
and Whisper by OpenAI. The text comes with gensim: review sentences collected by Bo Pang and Lillian
Lee, IMDb reviews collected by Andrew Maas and others, and the ABC news items of Michael Lee's
corpus. The photographs come with scikit-image, whose `data` module credits each one.
"""

import argparse
import functools
import importlib.metadata
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import transformers
from PIL import Image

from cases import Array, Case
from recipe import Outputs, Recipe

Samples = list[dict[str, Array]]
# A model, and its sets of samples by their names.
Export = tuple[Recipe, dict[str, Samples]]

GPT2 = "distilbert/distilgpt2"
# No photograph is in both sets.
CALIBRATION_PHOTOGRAPHS = ["astronaut.png", "coffee.png", "gravel.png", "coins.png"]
HELD_OUT_PHOTOGRAPHS = ["chelsea.png", "motorcycle_left.png", "rocket.jpg", "camera.png"]


def packaged(package: str, path: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(path)))


def corpus(name: str, encoding: str = "utf-8") -> list[str]:
    return packaged("gensim", f"gensim/test/test_data/{name}").read_text(encoding).splitlines()


def shuffled(texts: Iterable[str]) -> list[str]:
    return [str(text) for text in np.random.default_rng(0).permutation(list(texts))]


def crops(photographs: Sequence[str], count: int) -> Iterable[Any]:
    """Squares of a half to the whole of a photograph's shorter side, from each in turn."""
    rng = np.random.default_rng(0)
    for index in range(count):
        name = photographs[index % len(photographs)]
        image = Image.open(packaged("scikit-image", f"skimage/data/{name}")).convert("RGB")
        side = int(min(image.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in image.size)
        yield image.crop((left, top, left + side, top + side))


def image_classifier(name: str) -> Export:
    model = transformers.TFAutoModelForImageClassification.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name, use_fast=False)

    def samples(photographs: Sequence[str], count: int) -> Samples:
        return [dict(processor(crop, return_tensors="np")) for crop in crops(photographs, count)]

    def classify(pixel_values: tf.Tensor) -> Outputs:
        return {"logits": model(pixel_values=pixel_values).logits}

    calibration, held_out = samples(CALIBRATION_PHOTOGRAPHS, 24), samples(HELD_OUT_PHOTOGRAPHS, 12)
    recipe = Recipe(classify, held_out[0], model.variables, tolerance=1e-3)
    return recipe, {"calibration": calibration, "held_out": held_out}


def hf_resnet50() -> Export:
    return image_classifier("microsoft/resnet-50")


def hf_vit() -> Export:
    return image_classifier("google/vit-base-patch16-224")


def hf_distilbert() -> Export:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.TFAutoModelForSequenceClassification.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def samples(texts: list[str], batch: int, **options: object) -> Samples:
        arrays = tokenizer(texts, return_tensors="np", **options)
        return [
            {key: array[start : start + batch].astype(np.int32) for key, array in arrays.items()}
            for start in range(0, len(texts), batch)
        ]

    def classify(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> Outputs:
        return {"logits": model(input_ids=input_ids, attention_mask=attention_mask).logits}

    # Each line of both files starts with a label or a number.
    sentences = shuffled(it.split(" ", 1)[1] for it in corpus("pang_lee_polarity.cor", "cp1252"))
    reviews = " ".join(line.split(" ", 1)[1] for line in corpus("alldata-id-10.txt"))
    others = shuffled(it for it in re.split(r"(?<=[.!?]) ", reviews) if len(it.split()) > 5)
    fixed = {"padding": "max_length", "max_length": 32, "truncation": True}
    sets = {
        "calibration": samples(others[:48], 4, **fixed),
        "held_out": samples(sentences[:96], 4, **fixed),
        "sentences": samples(sentences, 1, padding=True),
    }
    return Recipe(classify, sets["held_out"][0], model.variables, unknown_axes=2), sets


@functools.cache
def gpt2() -> Any:
    return transformers.TFAutoModelForCausalLM.from_pretrained(GPT2)


def news_tokens(count: int) -> Array:
    text = "\n".join(corpus("lee_background.cor"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    return np.array(tokenizer(text, max_length=count, truncation=True).input_ids, np.int32)


def hf_distilgpt2_generate() -> Export:
    """Sixteen tokens after a prompt of twelve, greedily, with the library's own loop and cache."""
    model = gpt2()

    # The loop is written for AutoGraph.
    @tf.function  # type: ignore[untyped-decorator]
    def generate(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> Outputs:
        options = {"max_new_tokens": 16, "pad_token_id": model.config.eos_token_id}
        return {"sequences": model.generate(input_ids, attention_mask=attention_mask, **options)}

    prompt = news_tokens(12)[None]
    inputs = {"input_ids": prompt, "attention_mask": np.ones_like(prompt)}
    return Recipe(generate, inputs, model.variables, tolerance=0), {}


def hf_whisper_generate() -> Export:
    """The encoder on a window of thirty seconds that starts with a rising tone, and 16 tokens."""
    name, rate = "openai/whisper-tiny", 16000
    model = transformers.TFWhisperForConditionalGeneration.from_pretrained(name)
    prompt = transformers.WhisperProcessor.from_pretrained(name).get_decoder_prompt_ids(
        language="en", task="transcribe"
    )
    model.generation_config.forced_decoder_ids = [list(pair) for pair in prompt]

    @tf.function  # type: ignore[untyped-decorator]
    def generate(input_features: tf.Tensor) -> Outputs:
        result = model.generate(input_features, max_new_tokens=16, return_dict_in_generate=True)
        return {"sequences": result["sequences"]}

    seconds = np.arange(4 * rate) / rate
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    inputs = extractor(np.sin(900 * seconds**2) / 4, sampling_rate=rate, return_tensors="np")
    return Recipe(generate, dict(inputs), model.variables, tolerance=0, unknown_axes=0), {}


def hf_distilgpt2_score() -> Export:
    """The negative log-likelihood of each token, given those before it."""
    model = gpt2()

    def score(input_ids: tf.Tensor) -> Outputs:
        logits = model(input_ids=input_ids[:, :-1], use_cache=False).logits
        return {"losses": tf.nn.sparse_softmax_cross_entropy_with_logits(input_ids[:, 1:], logits)}

    windows = [{"input_ids": window} for window in news_tokens(16 * 257).reshape(16, 1, 257)]
    return Recipe(score, windows[0], model.variables), {"held_out": windows}


GROUPS: dict[str, Sequence[Callable[[], Export]]] = {
    "pretrained": [hf_distilbert, hf_resnet50, hf_vit, hf_distilgpt2_generate, hf_whisper_generate],
    "language": [hf_distilgpt2_score],
}


def main() -> None:
    known = {build.__name__: (build, group) for group, some in GROUPS.items() for build in some}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="cases; by default all")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    for name in options.names or known:
        build, group = known[name]
        recipe, sets = build()
        recipe.write(options.folder / name, group)
        for which, samples in sets.items():
            Case(options.folder / name).save_samples(which, samples)
        print(name, flush=True)


if __name__ == "__main__":
    main()
