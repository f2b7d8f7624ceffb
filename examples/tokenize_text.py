"""Turns UTF-8 text files into tokens for `ringside train`, with a model's own tokenizer.

pip install numpy tokenizers
python tokenize_text.py MODEL_FOLDER OUT_FOLDER TEXT_FILE...

It writes OUT_FOLDER/train.npy, and the last twentieth of the tokens to OUT_FOLDER/val.npy.
"""

import argparse
import pathlib

import numpy
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", type=pathlib.Path, help="a folder with tokenizer.json")
parser.add_argument("out", type=pathlib.Path, help="a new folder")
parser.add_argument("texts", type=pathlib.Path, nargs="+", help="each is one document")
arguments = parser.parse_args()
if not (arguments.model / "tokenizer.json").is_file():
    parser.error(f"{arguments.model} has no tokenizer.json")
if arguments.out.exists():
    parser.error(f"{arguments.out} exists already")

tokenizer = Tokenizer.from_file(str(arguments.model / "tokenizer.json"))
tokenizer.no_truncation()
tokenizer.no_padding()
end_of_text = tokenizer.token_to_id("<|endoftext|>")
token_type = numpy.uint16 if tokenizer.get_vocab_size() <= 2**16 else numpy.uint32
documents = []
for path in arguments.texts:
    try:
        ids = tokenizer.encode(path.read_text(encoding="utf-8-sig")).ids
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {path} as UTF-8: {error}")
    documents.append(numpy.array(ids if end_of_text is None else [*ids, end_of_text], dtype=token_type))

tokens = numpy.concatenate(documents)
for_training = len(tokens) * 19 // 20
arguments.out.mkdir(parents=True)
numpy.save(arguments.out / "train.npy", tokens[:for_training])
numpy.save(arguments.out / "val.npy", tokens[for_training:])
print(f"{arguments.out}: {for_training} tokens to train on, and {len(tokens) - for_training} to validate on")
