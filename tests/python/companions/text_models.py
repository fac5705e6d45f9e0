"""Signatures that use tensorflow_text. Each takes a vector of strings."""

import io

import flatbuffers
import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text
from tensorflow_text.python.ops.normalize_ops import gen_normalize_ops
from tensorflow_text.python.ops.sentence_breaking_ops import gen_sentence_breaking_ops
from tensorflow_text.python.ops.state_based_sentence_breaker_op import (
    gen_state_based_sentence_breaker_op,
)
from tensorflow_text.python.ops.unicode_script_tokenizer import gen_unicode_script_tokenizer
from tensorflow_text.python.ops.whitespace_tokenizer import gen_whitespace_tokenizer
from tensorflow_text.python.ops.wordpiece_tokenizer import gen_wordpiece_tokenizer

from companions.texts import WORDS, texts

LETTERS = "abcdefghilmnorstuéприветλο日本"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, *(f"##{it}" for it in LETTERS[3:])]
VOCABULARY += [*WORDS[:34:2], "un", "##aff", "##able", "##ing", "##ed", "abcdefg", "##cd", *".,!#("]
VOCABULARY = list(dict.fromkeys(VOCABULARY))
PHRASES = [
    "<UNK>",
    "the",
    "the film",
    "new",
    "new york",
    "new york city",
    "a",
    "can",
    "'t",
    ".",
    "中文",
]


def train_pieces(folder, is_small, **options):
    """The usual rules of normalization take 200 kB, so a small model has a few of its own."""
    if is_small:
        rules = folder / "rules.tsv"
        rules.write_text("9\t20\nA\t20\n3000\t20\n1\t\nFB01\t66 69\n65 301\tE9\n48\t68\n")
        options |= {"normalization_rule_tsv": str(rules)}
    model = io.BytesIO()
    corpus = [it.decode() for it in texts(150, seed=1, damaged=False)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_writer=model,
        character_coverage=0.98,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **{"vocab_size": 500, "user_defined_symbols": ["<sep>"]} | options,
    )
    return model.getvalue()


def small_bert_normalizer():
    """A model in the real format. The library's own has all of Unicode, and takes 500 kB."""
    rules = {"H": "h", "W": "w", "é": "e", "\t": " ", "\xad": "", "½": "1⁄2", "М": "м", "𠀀": "x"}
    units, pool = [1 << 31] * 256, b" "

    def add_block(node):
        """Gives a node's children a block of their own, and returns where that starts."""
        if units[node] >> 10 in (0, 1 << 21):
            units[node] = units[node] & 0x1FF | (node ^ len(units)) << 10
            units.extend([1 << 31] * 256)
        return node ^ units[node] >> 10

    for character, replacement in rules.items():
        node = 0
        for byte in character.encode():
            node = add_block(node) ^ byte
            if units[node] == 1 << 31:
                units[node] = byte
        value = add_block(node)
        units[node] |= 0x100
        units[value] = 3 << 30 | len(pool) << 6 | len(replacement.encode())
        pool += replacement.encode()

    builder = flatbuffers.Builder()
    trie, strings = builder.CreateNumpyVector(np.uint32(units)), builder.CreateByteVector(pool)
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(1, trie, 0)
    builder.PrependInt32Slot(2, 1 << 30 | 1, 0)
    builder.PrependUOffsetTRelativeSlot(3, strings, 0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


def cycle(count, *values):
    return tf.gather(values, tf.range(count) * 7 // 3 % len(values))


def ngrams(tokens, width):
    return text.ngrams(tokens, width, reduction_type=text.Reduction.STRING_JOIN)


class TextModels(tf.Module):
    """`is_small` leaves out the large models, and the signatures that are slow to compile."""

    def __init__(self, folder, is_small):
        ids = tf.range(len(VOCABULARY), dtype=tf.int64)
        entries = tf.lookup.KeyValueTensorInitializer(VOCABULARY, ids)
        self.table = tf.lookup.StaticVocabularyTable(entries, 1)
        unigram = train_pieces(folder, is_small)
        bpe = train_pieces(folder, is_small, model_type="bpe", byte_fallback=True, vocab_size=700)
        framing = {"add_bos": True, "add_eos": True}
        self.unigram = text.SentencepieceTokenizer(unigram)
        self.bpe = text.SentencepieceTokenizer(bpe, tf.string, **framing)
        # In TensorFlow, tokenizers of one model share their options, and race for them.
        other = train_pieces(folder, is_small, vocab_size=450, add_dummy_prefix=False)
        self.reversed = text.SentencepieceTokenizer(other, reverse=True, **framing)
        self.best = text.SentencepieceTokenizer(unigram, nbest_size=3, return_nbest=True)
        self.random = text.SentencepieceTokenizer(unigram, nbest_size=-1, alpha=0.1)
        fast_pieces = [
            text.FastSentencepieceTokenizer(unigram, **options)
            for options in ({}, framing | {"reverse": True})
        ]
        normalizer = (
            small_bert_normalizer() if is_small else text.build_fast_bert_normalizer_model(True)
        )
        wordpieces = [
            text.build_fast_wordpiece_model(VOCABULARY, 20, mark, "[UNK]", is_for_words, True)
            for mark, is_for_words in [("##", False), ("##", True), ("", False)]
        ]
        phrases = [text.PhraseTokenizer(PHRASES, split_end_punctuation=it) for it in (False, True)]
        spaces = text.WhitespaceTokenizer()

        def as_bytes(buffer):
            return bytes(buffer.numpy() if tf.is_tensor(buffer) else buffer)

        # The models, by the names that FuzzCompanions.cpp knows them by.
        self.parts = {
            "pieces-unigram": unigram,
            "pieces-bpe": bpe,
            "flat-FastBertNormalize": normalizer,
            "flat-FastWordpieceTokenizeWithOffsets": wordpieces[0],
            "flat-FastSentencepieceTokenize": as_bytes(fast_pieces[0]._converted_model),
            "flat-FastSentencepieceDetokenize": as_bytes(
                fast_pieces[0]._converted_model_detokenizer
            ),
            "flat-PhraseTokenize": as_bytes(phrases[1]._model),
        }

        def words_of(x):
            return tf.RaggedTensor.from_row_splits(*spaces_op(x)[:2], validate=False)

        def spaces_op(x):
            tokens, starts, ends = spaces.tokenize_with_offsets(x)
            return tokens.values, tokens.row_splits, starts.values, ends.values

        def normalize(x):
            forms = [text.normalize_utf8(x, form) for form in ("NFC", "nfd", "NFKC", "NFKD")]
            changed, maps = text.normalize_utf8_with_offsets_map(x, "NFKC")
            count = tf.size(x)
            offsets = tf.cast(cycle(4 * count, 0, 1, 2, 3, 5, 8, 13, 21, 90), tf.int64)
            sources = gen_normalize_ops.find_source_offsets(maps, offsets, 4 * tf.range(count + 1))
            fast = text.FastBertNormalizer(model_buffer=normalizer)
            by_bert = fast.normalize(x), fast.normalize_with_offsets(x)
            return forms, text.case_fold_utf8(x), changed, sources, by_bert

        def split(x):
            codes = tf.raw_ops.UnicodeDecode(input=x, input_encoding="UTF-8")[::-1]
            by_script = gen_unicode_script_tokenizer.unicode_script_tokenize_with_offsets
            patterns = [(r"\s+|\p{P}", r"\p{P}"), (r"^a|\bthe\b|e(d)", ""), (r"f)i(l", "f")]
            return (
                spaces_op(x),
                gen_whitespace_tokenizer.whitespace_tokenize_with_offsets(*codes),
                [by_script(*codes, keep_whitespace=it) for it in (False, True)],
                [text.regex_split_with_offsets(x, *it) for it in patterns],
            )

        def split_as_told(x):
            # The real ops read past the end of a character that is cut short.
            x = text.coerce_to_structurally_valid_utf8(x)
            lengths = tf.strings.length(x)
            labels = cycle(tf.reduce_sum(lengths), 1, 0, 1, 1, 1)
            labels = tf.RaggedTensor.from_row_lengths(labels, lengths, validate=False)
            shape = [tf.size(x), tf.reduce_max(tf.pad(lengths, [[0, 1]])), 2]
            logits = tf.reshape(cycle(tf.reduce_prod(shape), 0.5, -1.0, 0.5, 2.0, 3.0), shape)
            results = []
            for force in (False, True):
                results.append(text.SplitMergeTokenizer().tokenize_with_offsets(x, labels, force))
                by_logits = text.SplitMergeFromLogitsTokenizer(force)
                results.append(by_logits.tokenize_with_offsets(x, logits))
            return results

        def split_bytes(x):
            _, starts, ends = spaces.tokenize_with_offsets(x)
            splitter, words = text.ByteSplitter(), spaces_op(x)[0]
            bits = text.utf8_binarize(words, 3, 9, 0x155)
            return splitter.split_with_offsets(x), splitter.split_by_offsets(x, starts, ends), bits

        def wordpiece(x):
            op, words = gen_wordpiece_tokenizer.wordpiece_tokenize_with_offsets, spaces_op(x)[0]
            return [
                op(words, self.table.resource_handle, "##", 20, known, "[UNK]", *options)
                for known in (True, False)
                for options in [(0, False, "row_lengths"), (3, True, "row_splits")]
            ]

        def fast_wordpiece(x):
            results = []
            for model, given in zip(wordpieces, [x, spaces_op(x)[0], x], strict=True):
                as_ids = text.FastWordpieceTokenizer(model_buffer=model, token_out_type=tf.int32)
                as_text = text.FastWordpieceTokenizer(model_buffer=model, token_out_type=tf.string)
                ids = as_ids.tokenize_with_offsets(given)
                results += [ids, as_text.tokenize(given), as_ids.detokenize(ids[0])]
            return results

        def pieces(x):
            results = [self.unigram.vocab_size(), self.unigram.string_to_id(spaces_op(x)[0])]
            for model in (self.unigram, self.bpe, self.reversed):
                tokens = model.tokenize(x)
                results += [tokens, model.tokenize_with_offsets(x), model.detokenize(tokens)]
            return results, self.unigram.id_to_string(self.unigram.tokenize(x).values)

        def there_and_back(tokenizer, x):
            ids = tokenizer.tokenize(x)
            return ids, tokenizer.detokenize(ids)

        def sentences(x):
            words, starts, ends = text.regex_split_with_offsets(x, r"\s|\.\.\.|''|\pP", r"\S+")
            kinds = tf.cast(cycle(tf.size(words.values), *[0] * 9, 0x80, 0x100), tf.int64)
            tokens = words.row_lengths(), starts.values, ends.values, words.values, kinds
            return (
                gen_sentence_breaking_ops.sentence_fragments(*tokens, "UTF-8"),
                gen_state_based_sentence_breaker_op.sentence_fragments_v2(x),
            )

        def sequences(x):
            segments = [words_of(x), words_of(x[::-1]), words_of(tf.strings.substr(x, 0, 9))]
            trimmers = [text.RoundRobinTrimmer(budget) for budget in (0, 4, 11)]
            grams = [ngrams(segments[0], width) for width in (1, 2, 3)]
            return [(it.trim(segments), it.generate_mask(segments)) for it in trimmers], grams

        def three_columns(x):
            return tf.stack([x, x[::-1], x], 1)

        def dense_grams_by_rows(x):
            rows = tf.RaggedTensor.from_tensor(three_columns(x))
            return tf.reshape(ngrams(rows, 2).values, [-1, 2])

        self.functions = {
            "normalize": normalize,
            "split": split,
            "split_as_told": split_as_told,
            "split_bytes": split_bytes,
            "wordpiece": wordpiece,
            "fast_wordpiece": fast_wordpiece,
            "pieces": pieces,
            "best_pieces": self.best.tokenize,
            "fast_pieces": lambda x: [there_and_back(it, x) for it in fast_pieces],
            "phrases": lambda x: [there_and_back(it, x) for it in phrases],
            "sentences": sentences,
            "sequences": sequences,
            "dense_grams": lambda x: ngrams(three_columns(x), 2),
        }
        # On a dense tensor the real op counts the strings' bytes as more strings, and reads past
        # the end. So the answer comes from the same op on the same rows, given as ragged ones.
        self.references = {"dense_grams": dense_grams_by_rows}
        # These have no one answer.
        self.others = {"random_pieces": lambda x: there_and_back(self.random, x)}
        if not is_small:
            self.functions = {**self.functions, **self.pipelines()}

    def pipelines(self):
        """The classes that people use, which are mostly ragged ops around those above."""
        bert = text.BertTokenizer(self.table, lower_case=True)
        cased = text.BertTokenizer(self.table, token_out_type=tf.string, normalization_form="NFKC")
        fast_bert = text.FastBertTokenizer(VOCABULARY, lower_case_nfd_strip_accents=True)

        def bert_inputs(x):
            segments = [bert.tokenize(it).merge_dims(1, 2) for it in (x, x[::-1])]
            trimmers = text.RoundRobinTrimmer, text.WaterfallTrimmer, text.ShrinkLongestTrimmer
            trimmed = [trimmer(13).trim(segments) for trimmer in trimmers]
            ids, kinds = text.combine_segments(trimmed[0], 2, 3)
            return trimmed, text.pad_model_inputs(ids, 16), text.pad_model_inputs(kinds, 16)

        def bert_and_back(x):
            tokens, starts, ends = bert.tokenize_with_offsets(x)
            return tokens, starts, ends, bert.detokenize(tokens.merge_dims(1, 2)), cased.tokenize(x)

        def matrix(x):
            x = tf.stack([x, x[::-1]], 1)
            return [it.tokenize(x) for it in (text.WhitespaceTokenizer(), self.unigram, fast_bert)]

        def source_offsets(x):
            changed, maps = text.normalize_utf8_with_offsets_map(tf.strings.join(["ﬁ ", x]))
            _, starts, _ = text.WhitespaceTokenizer().tokenize_with_offsets(changed)
            return text.find_source_offsets(maps, tf.cast(starts, tf.int64))

        def in_a_loop(x):
            def count(row):
                return tf.size(self.unigram.tokenize(row)) + tf.size(bert.tokenize(row).flat_values)

            return tf.map_fn(count, x[:20], fn_output_signature=tf.int32)

        return {
            "bert_inputs": bert_inputs,
            "bert": bert_and_back,
            "fast_bert": fast_bert.tokenize_with_offsets,
            "scripts": text.UnicodeScriptTokenizer().tokenize_with_offsets,
            "characters": text.UnicodeCharTokenizer().tokenize_with_offsets,
            "sentence_breaker": text.StateBasedSentenceBreaker().break_sentences_with_offsets,
            "matrix": matrix,
            "source_offsets": source_offsets,
            "in_a_loop": in_a_loop,
        }

    def specs(self):
        return {"text": tf.TensorSpec([None], tf.string, "text")}
