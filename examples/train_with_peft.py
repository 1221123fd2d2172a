"""Trains a causal model further on the ids that `tokenloom tokenize` wrote: LoRA, and the new tokens' rows.

pip install peft
python examples/train_with_peft.py adapted ids trained --first-new-id 49152
"""

import argparse
from pathlib import Path

import pyarrow.parquet
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("model", help="a folder from adapt-model, or any other model")
parser.add_argument("ids", help="a folder from tokenize, in Parquet")
parser.add_argument("out", help="the folder for the trained model")
parser.add_argument("--first-new-id", type=int, help="the size of the base's vocabulary")
parser.add_argument("--length", type=int, default=256, help="tokens in a sequence")
parser.add_argument("--batch", type=int, default=1, help="sequences in a step")
parser.add_argument("--rate", type=float, default=1e-3)
options = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(device)

rows = None
if options.first_new_id is not None:
    # PEFT trains tied output rows together with the input rows. Others must be named.
    tables = [
        model.get_input_embeddings(),
        *([] if model.config.tie_word_embeddings else [model.get_output_embeddings()]),
    ]
    new_ids = list(range(options.first_new_id, model.config.vocab_size))
    rows = {name: new_ids for name, module in model.named_modules() if module in tables}
model = get_peft_model(
    model, LoraConfig(r=16, lora_alpha=16, target_modules="all-linear", trainable_token_indices=rows)
)

documents = pyarrow.parquet.read_table(Path(options.ids, "train"))["input_ids"]
ids = torch.tensor(documents.combine_chunks().flatten().to_numpy().astype("int64"))
sequences = ids.unfold(0, options.length, options.length)
batches = sequences[torch.randperm(len(sequences))].split(options.batch)

optimizer = torch.optim.AdamW(
    [weight for weight in model.parameters() if weight.requires_grad], options.rate, weight_decay=0
)
schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 20, len(batches))
model.train()
for step, batch in enumerate(batches):
    loss = model(input_ids=batch.to(device), labels=batch.to(device), use_cache=False).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
    if step % 20 == 0:
        print(f"Step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)

model.merge_and_unload().save_pretrained(options.out)
AutoTokenizer.from_pretrained(options.model).save_pretrained(options.out)
