"""Models of the kinds that people deploy, chosen to be unlike those in zoo.py."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from recipe import Builder, Layer, Outputs, Recipe, calibrate, gelu, variables_of


def normalized(x: tf.Tensor, layer: layers.Layer, most: float | None = None) -> tf.Tensor:
    return layers.ReLU(most)(layers.BatchNormalization()(layer(x)))


def separable(x: tf.Tensor, features: int, stride: int = 1, rate: int = 1) -> tf.Tensor:
    depthwise = layers.DepthwiseConv2D(3, stride, "same", dilation_rate=rate, use_bias=False)
    return normalized(normalized(x, depthwise, 6), layers.Conv2D(features, 1, use_bias=False), 6)


def image_to_image(make: Builder, image: tf.Tensor, result: tf.Tensor) -> Recipe:
    model = keras.Model(image, result)
    calibrate(model, make.normal(2, *image.shape[1:]))
    inputs = {"image": make.normal(1, *image.shape[1:])}
    return Recipe(lambda image: {"result": model(image)}, inputs, variables_of(model), 1e-3)


def unet(make: Builder) -> Recipe:
    def twice(x: tf.Tensor, features: int) -> tf.Tensor:
        for _ in range(2):
            x = normalized(x, layers.Conv2D(features, 3, padding="same"))
        return x

    x = image = keras.Input((192, 192, 3))
    skips = []
    for features in (16, 32, 64, 128):
        skips.append(twice(x, features))
        x = layers.MaxPool2D()(skips[-1])
    x = twice(x, 256)
    for skip in reversed(skips):
        features = skip.shape[-1]
        x = twice(layers.concatenate([layers.Conv2DTranspose(features, 2, 2)(x), skip]), features)
    return image_to_image(make, image, layers.Conv2D(3, 1, activation="softmax")(x))


def deeplab(make: Builder) -> Recipe:
    """Dilated convolutions at several rates, and bilinear resizing."""
    image = keras.Input((256, 256, 3))
    x = normalized(image, layers.Conv2D(32, 3, 2, "same"))
    early = x = separable(separable(separable(x, 48), 96, stride=2), 96)
    for features, stride, rate in (192, 2, 1), (192, 1, 1), (320, 2, 1), (320, 1, 2), (320, 1, 4):
        x = separable(x, features, stride, rate)
    whole = normalized(layers.GlobalAvgPool2D(keepdims=True)(x), layers.Conv2D(128, 1))
    views = [normalized(x, layers.Conv2D(128, 1)), layers.Resizing(16, 16)(whole)]
    views += [separable(x, 128, rate=rate) for rate in (3, 6, 9)]
    x = layers.Resizing(64, 64)(normalized(layers.concatenate(views), layers.Conv2D(128, 1)))
    x = separable(layers.concatenate([x, normalized(early, layers.Conv2D(32, 1))]), 128)
    return image_to_image(make, image, layers.Resizing(256, 256)(layers.Conv2D(21, 1)(x)))


def super_resolution(make: Builder) -> Recipe:
    """FSRCNN's narrow layers, and a shuffle of channels into pixels."""
    image = keras.Input((180, 320, 1))
    x = image
    for features, side in (56, 5), (12, 1), *[(12, 3)] * 4, (56, 1):
        x = layers.Conv2D(features, side, padding="same", kernel_initializer="he_normal")(x)
        x = layers.PReLU(keras.initializers.RandomUniform(0, 0.3), shared_axes=[1, 2])(x)
    model = keras.Model(image, layers.Conv2D(9, 3, padding="same")(x))
    return Recipe(
        lambda image: {"result": tf.nn.depth_to_space(model(image), 3)},
        {"image": make.normal(1, 180, 320, 1)},
        variables_of(model),
    )


def ssd_detector(make: Builder) -> Recipe:
    """MobileNet's first version, heads at five scales, box decoding and suppression."""
    image = keras.Input((300, 300, 3))
    x = separable(normalized(image, layers.Conv2D(32, 3, 2, "same"), 6), 64)
    maps = []
    for features, repeats in (128, 1), (256, 1), (512, 5), (1024, 1), (512, 0), (256, 0), (256, 0):
        x = separable(x, features, stride=2)
        for _ in range(repeats):
            x = separable(x, features)
        maps.append(x)
    heads = [
        layers.concatenate(
            [layers.Reshape((-1, width))(layers.Conv2D(6 * width, 1)(x)) for x in maps[2:]], axis=1
        )
        for width in (4, 91)
    ]
    model = keras.Model(image, heads)
    calibrate(model, make.normal(2, 300, 300, 3))
    count = heads[0].shape[1]
    centers = make.rng.uniform(0, 1, (count, 2)).astype(np.float32)
    sizes = make.rng.uniform(0.1, 0.5, (count, 2)).astype(np.float32)

    def detect(image: tf.Tensor) -> Outputs:
        offsets, logits = (head[0] for head in model(image))
        center = centers + 0.1 * offsets[:, :2] * sizes
        half = 0.5 * sizes * tf.exp(0.2 * offsets[:, 2:])
        boxes = tf.clip_by_value(tf.concat([center - half, center + half], 1), 0, 1)
        chances = tf.sigmoid(logits[:, 1:] - 3)
        scores = tf.reduce_max(chances, 1)
        kept = tf.image.non_max_suppression(boxes, scores, 20, 0.5, 0.1)
        found = {"boxes": boxes, "scores": scores, "classes": tf.argmax(chances, 1, tf.int32)}
        return {name: tf.gather(values, kept) for name, values in found.items()}

    return Recipe(detect, {"image": make.normal(1, 300, 300, 3)}, variables_of(model), 1e-3)


def vit_small(make: Builder) -> Recipe:
    """Keras's own attention, which is made of Einsum."""
    tokens = x = keras.Input((197, 384))
    for _ in range(12):
        y = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.MultiHeadAttention(6, 64)(y, y)
        y = layers.Dense(1536, gelu)(layers.LayerNormalization(epsilon=1e-6)(x))
        x = x + layers.Dense(384)(y)
    encoder = keras.Model(tokens, layers.Dense(1000)(layers.LayerNormalization()(x)[:, 0]))
    embed = keras.Sequential([keras.Input((224, 224, 3)), layers.Conv2D(384, 16, 16)])
    first = make.variable("first", 1, 1, 384, scale=1)
    places = make.variable("places", 197, 384, scale=0.1)

    def classify(image: tf.Tensor) -> Outputs:
        patches = tf.reshape(embed(image), [-1, 196, 384])
        x = tf.concat([tf.tile(first, [tf.shape(image)[0], 1, 1]), patches], 1)
        return {"logits": encoder(x + places)}

    variables = [*make.variables, *variables_of(encoder), *variables_of(embed)]
    return Recipe(classify, {"image": make.normal(1, 224, 224, 3)}, variables)


def keyword_spotter(make: Builder) -> Recipe:
    """A second of sound, its mel spectrogram, and separable convolutions."""
    spectrogram = keras.Input((49, 40, 1))
    x = normalized(spectrogram, layers.Conv2D(172, (10, 4), (2, 2), "same"))
    for _ in range(4):
        x = separable(x, 172)
    model = keras.Model(spectrogram, layers.Dense(12)(layers.GlobalAvgPool2D()(x)))
    mels = tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 20, 7600).numpy()

    def listen(sound: tf.Tensor) -> tf.Tensor:
        magnitudes = tf.abs(tf.signal.stft(sound, 480, 320, 512))
        return tf.math.log(tf.matmul(magnitudes, mels) + 1e-6)[..., None]

    calibrate(model, listen(make.normal(4, 16000)))
    return Recipe(
        lambda sound: {"logits": model(listen(sound))},
        {"sound": make.normal(1, 16000)},
        variables_of(model),
        tolerance=1e-3,
    )


def wavenet(make: Builder) -> Recipe:
    """Gated causal convolutions along one axis, with growing dilation."""
    sound = keras.Input((4000, 1))
    x, skips = layers.Conv1D(32, 2, padding="causal")(sound), []
    for rate in [2**power for power in range(8)] * 2:
        signal, gate = (
            layers.Conv1D(32, 2, padding="causal", dilation_rate=rate, activation=activation)(x)
            for activation in ("tanh", "sigmoid")
        )
        gated = signal * gate
        skips.append(layers.Conv1D(64, 1)(gated))
        x = x + layers.Conv1D(32, 1)(gated)
    x = layers.Conv1D(64, 1, activation="relu")(layers.ReLU()(layers.add(skips)))
    model = keras.Model(sound, layers.Conv1D(1, 1)(x))
    inputs = {"sound": make.normal(1, 4000, 1)}
    return Recipe(lambda sound: {"result": model(sound)}, inputs, variables_of(model))


def gru_classifier(make: Builder) -> Recipe:
    words = layers.Embedding(10000, 96, keras.initializers.RandomNormal(stddev=1.0))
    model = keras.Sequential([keras.Input((120,), dtype="int32"), words])
    model.add(layers.Bidirectional(layers.GRU(128, return_sequences=True)))
    model.add(layers.Bidirectional(layers.GRU(128)))
    model.add(layers.Dense(5))
    inputs = {"tokens": make.ids(10000, 1, 120)}
    return Recipe(lambda tokens: {"logits": model(tokens)}, inputs, variables_of(model))


def gpt_decoder(make: Builder) -> Recipe:
    """One step. It takes each layer's cache of keys and values, and gives it back one longer."""
    width, heads, past, count = 512, 8, 127, 6
    words = make.variable("words", 16000, width, scale=0.05)
    places = make.variable("places", 1024, width, scale=0.05)

    def block(name: str) -> Layer:
        norm1, norm2 = make.norm(f"{name}/norm1", width), make.norm(f"{name}/norm2", width)
        project = make.dense(f"{name}/project", width, 3 * width)
        out = make.dense(f"{name}/out", width, width)
        up = make.dense(f"{name}/up", width, 4 * width)
        down = make.dense(f"{name}/down", 4 * width, width)

        def apply(x: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, ...]:
            parts = tf.reshape(project(norm1(x)), [-1, 3 * heads, 1, width // heads])
            query, key, value = tf.split(parts, 3, 1)
            keys, values = tf.concat([keys, key], 2), tf.concat([values, value], 2)
            scores = tf.matmul(query, keys, transpose_b=True) * (width // heads) ** -0.5
            x += out(tf.reshape(tf.matmul(tf.nn.softmax(scores), values), [-1, width]))
            return x + down(gelu(up(norm2(x)))), keys, values

        return apply

    blocks, norm = [block(f"layer{i}") for i in range(count)], make.norm("norm", width)
    names = [f"{part}{i}" for i in range(count) for part in ("keys", "values")]

    def step(token: tf.Tensor, **cache: tf.Tensor) -> Outputs:
        x, grown = tf.gather(words, token) + places[past], {}
        for i, apply in enumerate(blocks):
            x, *pair = apply(x, cache[f"keys{i}"], cache[f"values{i}"])
            grown[f"new_keys{i}"], grown[f"new_values{i}"] = pair
        return {"logits": tf.matmul(norm(x), words, transpose_b=True), **grown}

    cache = {name: make.normal(1, heads, past, width // heads) for name in names}
    return Recipe(step, {"token": make.ids(16000, 1), **cache}, make.variables)


def wide_and_deep(make: Builder) -> Recipe:
    """Text features, which are looked up, hashed and crossed."""
    terms = np.array([f"term-{i}" for i in range(5000)], "S")
    rows = tf.lookup.KeyValueTensorInitializer(terms[:4000], tf.range(4000, dtype=tf.int64))
    vocabulary = tf.lookup.StaticVocabularyTable(rows, 100)
    tables = [make.variable(f"table{i}", 4100, 16, scale=0.3) for i in range(12)]
    wide = make.variable("wide", 100000, 1, scale=0.3)
    deep = [make.dense("deep0", 12 * 16 + 13, 256), make.dense("deep1", 256, 128)]
    head = make.dense("head", 128, 1)

    def rank(numbers: tf.Tensor, text: tf.Tensor) -> Outputs:
        columns = tf.unstack(text, axis=1)
        ids = [vocabulary.lookup(column) for column in columns[:6]]
        ids += [tf.strings.to_hash_bucket_fast(column, 4100) for column in columns[6:]]
        x = tf.concat([numbers, *map(tf.gather, tables, ids)], 1)
        for layer in deep:
            x = tf.nn.relu(layer(x))
        crosses = [tf.strings.join(columns[i : i + 2], "_X_") for i in range(0, 12, 2)]
        buckets = tf.strings.to_hash_bucket_fast(tf.stack(crosses, 1), 100000)
        return {"click": tf.sigmoid(head(x) + tf.reduce_sum(tf.gather(wide, buckets), 1))}

    inputs = {"numbers": make.normal(64, 13), "text": make.rng.choice(terms, (64, 12))}
    return Recipe(rank, inputs, [*make.variables, vocabulary])


MODELS: list[Callable[[Builder], Recipe]] = [
    unet,
    deeplab,
    super_resolution,
    ssd_detector,
    vit_small,
    keyword_spotter,
    wavenet,
    gru_classifier,
    gpt_decoder,
    wide_and_deep,
]
