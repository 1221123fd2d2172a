"""What a user sees of a tokenizer. As a program, it prints that for folders, with transformers 4."""

import json
import sys

from transformers import AutoTokenizer

ENGLISH = "The results of the study were shown to the people."
RUSSIAN = "Выберите параметры документа и нажмите кнопку."
CHAT = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]


def observe(folder, save_as=None):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if save_as:
        tokenizer.save_pretrained(save_as)
    pair = tokenizer("the cat", "a dog")
    return {
        "class": type(tokenizer).__name__.removesuffix("Fast").replace("TokenizersBackend", "PreTrainedTokenizer"),
        "size": len(tokenizer),
        "keys": sorted(tokenizer(ENGLISH)),
        "roles": {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)},
        "added": {token.content: [key, token.special] for key, token in tokenizer.added_tokens_decoder.items()},
        "limits": [tokenizer.model_max_length, tokenizer.padding_side],
        "pair": [tokenizer.convert_ids_to_tokens(pair["input_ids"]), pair.get("token_type_ids")],
        "chat": tokenizer.chat_template and tokenizer.apply_chat_template(CHAT, tokenize=False),
        "tokens": tokenizer.tokenize(ENGLISH),
        "english": tokenizer(ENGLISH, add_special_tokens=False)["input_ids"],
        "russian": tokenizer(RUSSIAN, add_special_tokens=False)["input_ids"],
    }


if __name__ == "__main__":
    print(json.dumps([observe(folder, f"{folder}-saved-by-4") for folder in sys.argv[1:]]))
