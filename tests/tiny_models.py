"""Random models that are small enough to make in each test, and how to compare two of them."""

import json

import tokenloom

SHAPE = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16)
DECODER = dict(SHAPE, num_key_value_heads=2, head_dim=8)
BART = dict(d_model=16, encoder_layers=1, decoder_layers=1, encoder_attention_heads=2, decoder_attention_heads=2)
T5 = dict(d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2, decoder_start_token_id=0)
GEMMA_4 = dict(DECODER, global_head_dim=8, vocab_size_per_layer_input=608, hidden_size_per_layer_input=4)
# The model's class, its settings, and its tokenizer's recipe.
FAMILIES = {
    "gpt2": ("GPT2LMHeadModel", dict(n_embd=16, n_layer=2, n_head=2, n_positions=64), {}),
    "llama": ("LlamaForCausalLM", dict(DECODER, tie_word_embeddings=False), {}),
    "qwen2": ("Qwen2ForCausalLM", dict(DECODER, tie_word_embeddings=True), {}),
    "gemma": ("GemmaForCausalLM", DECODER, {"pre_tokenizer": "whitespace"}),
    "phi": ("PhiForCausalLM", dict(SHAPE, tie_word_embeddings=False), {}),
    "gemma4": ("Gemma4ForCausalLM", GEMMA_4, {"pre_tokenizer": "whitespace"}),
    "bert": ("BertForMaskedLM", SHAPE, {"algorithm": "wordpiece"}),
    "headless": ("BertModel", SHAPE, {"algorithm": "wordpiece"}),
    "roberta": ("RobertaForMaskedLM", SHAPE, {"style": "roberta"}),
    "t5": ("T5ForConditionalGeneration", T5, {"algorithm": "unigram"}),
    "flan": ("T5ForConditionalGeneration", T5, {"algorithm": "unigram"}),
    "bart": ("BartForConditionalGeneration", BART, {"style": "roberta"}),
}
EXTEND = {"base": "./model", "mode": "extend", "new_tokens": 60}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def outputs(torch, kind, folder, ids):
    model, ids = kind.from_pretrained(folder, dtype=torch.float32).eval(), torch.tensor([ids])
    return model(input_ids=ids, **({"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}))[0][0]


def assert_same_for_shared_tokens(torch, kind):
    old, new = (tokenloom.Tokenizer.load(folder).get_vocab() for folder in ("./model", "./adapted"))
    shared = sorted(old.keys() & new.keys(), key=old.get)
    before = outputs(torch, kind, "model", [old[token] for token in shared[-30:]])
    after = outputs(torch, kind, "adapted", [new[token] for token in shared[-30:]])
    if kind.__name__ != "BertModel":
        assert after.shape[-1] == len(new)
        before, after = before[:, [old[token] for token in shared]], after[:, [new[token] for token in shared]]
    torch.testing.assert_close(after, before)
