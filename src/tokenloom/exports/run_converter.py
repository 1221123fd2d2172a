"""A program that runs llama.cpp's converter with a vocabulary that is given, in place of the one that it would make.

Its arguments are the converter, a JSON file of GGUF fields, and then the converter's own. It is a process of its own,
since the converter brings its own version of the gguf package.
"""

import json
import runpy
import sys
from pathlib import Path
from typing import Any


def main(script: str, fields_file: str, *arguments: str) -> None:
    """Loads the converter, makes its models write the given fields as their vocabulary, and runs it."""
    sys.path.insert(0, str(Path(script).parent))
    sys.argv = [script, *arguments]
    converter = runpy.run_path(script)
    if not {"ModelBase", "gguf", "main"} <= converter.keys():
        sys.exit("it is not convert_hf_to_gguf.py, or is from before May 2025")
    value_type = converter["gguf"].GGUFValueType
    their_init = converter["ModelBase"].__init__

    def init(model: Any, *given: Any, **named: Any) -> None:
        def set_vocab() -> None:
            for key, (value, kind) in json.loads(Path(fields_file).read_bytes()).items():
                model.gguf_writer.add_key_value(key, value, value_type(kind))

        model.set_vocab = set_vocab
        # Some families count their tokens while they convert weights, and would look the pattern's hash up for that.
        model.get_vocab_base_pre = lambda _: "default"
        their_init(model, *given, **named)

    converter["ModelBase"].__init__ = init
    converter["main"]()


if __name__ == "__main__":
    main(*sys.argv[1:])
