"""Signatures that apply forests from YDF, of each kind and with each kind of feature."""

import numpy as np
import tensorflow as tf
import ydf
from ydf_tf import api, op

COLORS = np.array(["red", "green", "blue", "é", ""], object)
TAGS = np.array([f"tag{number}" for number in range(50)], object)


def examples(count, seed):
    """A tenth of most features are missing. Later seeds have values that the first does not."""
    draw = np.random.default_rng(seed)

    def with_gaps(values, missing):
        return np.where(draw.random(count) < 0.1, missing, values).astype(values.dtype)

    def encoded(words):
        return np.array([word.encode() for word in words], object)

    odd = np.float32([0, -0.0, 1, *[np.inf, -np.inf, 3e38] * (seed > 0)])
    tags = (" ".join(draw.choice(TAGS[: 12 + seed % 9], n)) for n in draw.integers(0, 4, count))
    return {
        "height": with_gaps(draw.normal(size=count).astype("float32"), np.nan),
        "weight": with_gaps(draw.integers(-5, 6, count).astype("float32"), draw.choice(odd, count)),
        "age": with_gaps(draw.exponential(size=count).astype("float32"), np.nan),
        "flag": with_gaps(draw.integers(0, 2, count).astype("float32"), np.nan),
        "color": encoded(draw.choice([*COLORS, *["new"] * (seed > 0)], count)),
        "city": with_gaps(encoded(f"c{it}" for it in draw.integers(0, 90 + seed % 9, count)), b""),
        "tags": with_gaps(encoded(tags), b"?"),
        "street": with_gaps(encoded(f"s{it}" for it in draw.integers(0, 600, count)), b""),
    }


def training_data():
    x = examples(1500, 0)
    score = np.nan_to_num(x["height"], nan=2) * (x["weight"] > 0) + np.nan_to_num(x["age"], nan=-1)
    score += np.nan_to_num(x["flag"], nan=-2) + (x["color"] == b"red") - 2 * (x["color"] == b"")
    score += [2 * (sum(city) % 2) for city in x["city"]]
    score += [2 * (b"tag3" in tags) - (b"tag1" in tags) for tags in x["tags"]]
    score = score.astype("float32")
    treated = np.arange(len(score)) % 2
    return {name: it.astype("S") if it.dtype == object else it for name, it in x.items()} | {
        "tags": np.array([np.array(it.split(), "S") for it in x["tags"]], object),
        "flag": x["flag"] > 0,
        "score": score,
        "count": np.abs(score).round(),
        "is_high": (score > 2).astype(int),
        "grade": np.array(["low", "mid", "top"])[np.digitize(score, [1, 3])],
        "serial": np.char.add("n", np.arange(len(score)).astype(str)),
        "group": np.arange(len(score)) // 10,
        "rank": np.clip(score, 0, 4).round(),
        "treated": treated,
        "response": (score * treated > 1).astype(int),
    }


def learners(is_small):
    trees, depth = (3, 7) if is_small else (40, 16)
    kinds = ydf.Semantic
    plain = [("height", kinds.NUMERICAL), ("weight", kinds.NUMERICAL), ("age", kinds.NUMERICAL)]
    plain += [("flag", kinds.BOOLEAN), ("color", kinds.CATEGORICAL), ("city", kinds.CATEGORICAL)]
    every = [*plain, ("tags", kinds.CATEGORICAL_SET)]
    binned = [("height", kinds.DISCRETIZED_NUMERICAL), *plain[1:]]

    def boosted(label, features=every, **options):
        options = {"num_trees": trees, "validation_ratio": 0.0, "num_threads": 1} | options
        return ydf.GradientBoostedTreesLearner(label, features=features, **options)

    def forest(label, features=every, **options):
        options = {"num_trees": trees, "max_depth": depth, "num_threads": 1} | options
        return ydf.RandomForestLearner(label, features=features, **options)

    regress = {"task": ydf.Task.REGRESSION}
    local = {"missing_value_policy": "LOCAL_IMPUTATION", "allow_na_conditions": True}
    uplift = {"task": ydf.Task.CATEGORICAL_UPLIFT, "uplift_treatment": "treated"}
    deep = {"min_examples": 1, "max_depth": 30, "num_trees": 9}
    streets = [("street", kinds.CATEGORICAL), *plain[:1]]
    large = {
        # Some of these trees have too many leaves for slices, and some conditions too many parts.
        "forest_deep": forest("score", **deep, **regress),
        "forest_uneven": forest("score", **deep, bootstrap_size_ratio=0.19, **regress),
        "boosted_wide": boosted("score", max_depth=9, min_examples=1, **regress),
        "boosted_streets": boosted("score", streets, min_vocab_frequency=1, **regress),
        # Its nodes are nearly all zeros, so its file is far smaller than they are.
        "forest_many_classes": forest("serial", plain[:3], max_depth=4),
    }
    return ({} if is_small else large) | {
        "boosted_binary": boosted("is_high"),
        "boosted_classes": boosted("grade", binned, max_depth=4),
        "boosted_logit": boosted("is_high", plain[:3], apply_link_function=False),
        "boosted_logits": boosted("grade", plain[4:], apply_link_function=False, max_depth=3),
        "boosted_focal": boosted("is_high", plain, loss="BINARY_FOCAL_LOSS", max_depth=3),
        "boosted_counts": boosted("count", plain, loss="POISSON", max_depth=3, **regress),
        "boosted_oblique": boosted("score", plain, split_axis="SPARSE_OBLIQUE", **regress),
        "boosted_missing": boosted("score", plain, **local, **regress),
        "boosted_ranks": boosted("rank", plain, task=ydf.Task.RANKING, ranking_group="group"),
        "forest_binary": forest("is_high", plain),
        "forest_binary_shares": forest("is_high", plain[:4], winner_take_all=False),
        "forest_classes": forest("grade"),
        "forest_shares": forest("grade", plain, winner_take_all=False, **local),
        "forest_regression": forest("score", every[-1:], **regress),
        "forest_uplift": forest("response", plain[:3] + plain[4:5], **uplift),
        "forest_stumps": forest("score", plain, max_depth=1, **regress),
        "tree": ydf.CartLearner("grade", features=plain, max_depth=depth),
    }


class ForestModels(tf.Module):
    def __init__(self, folder, is_small):
        ydf.verbose(0)
        self.forests, self.functions, self.others, self.references = {}, {}, {}, {}
        data, self.parts = training_data(), {}
        for name, learner in learners(is_small).items():
            model = learner.train(data)
            form = "BLOB_SEQUENCE" if "boosted" in name else "BLOB_SEQUENCE_GZIP"
            model.set_node_format(ydf.NodeFormat[form])
            model.save(str(folder / name), ydf.ModelIOOptions(file_prefix=f"{name}_"))
            self.add(name, folder / name, model.input_feature_names())
        self.add("leaves", folder / "forest_classes", list(examples(0, 0))[:-1], ["LEAVES"])
        model.save(str(folder / "named"))
        self.add_named(folder / "named")

    def add_named(self, path):
        """TensorFlow 1's ops, which here load the forest in the call itself."""
        self.files = {it.name: tf.saved_model.Asset(str(it)) for it in path.iterdir()}
        builder = self.builder = api._InferenceArgsBuilder(verbose=False)
        builder.build_from_model_path(str(path), force_string_to_unicode_conversion=True)

        def function(tags, street, **x):
            folder = tf.strings.regex_replace(self.files["done"].asset_path, "done$", "")
            op.SimpleMLLoadModelFromPath(path=folder, model_identifier="named")
            features = builder.build_inference_op_args(x)
            return op.SimpleMLInferenceOp(model_identifier="named", **features)

        self.functions["named"] = function

    def add(self, name, path, features, output_types=None):
        forest = self.forests[name] = api.ModelV2(str(path), False, output_types)
        apply = forest.apply_get_leaves if output_types else forest.apply

        def function(tags, **x):
            # A set is missing if its one item is empty.
            x["tags"] = tf.strings.regex_replace(tf.strings.split(tags), "[?]", "")
            return apply({feature: x[feature] for feature in features})

        self.functions[name] = function

    def specs(self):
        x = examples(0, 0)
        return {name: tf.TensorSpec([None], tf.as_dtype(it.dtype), name) for name, it in x.items()}
