"""Installs notifications.yaml on the configured Prefect server: `python infra/notify.py WEBHOOK_URL`.

An automation names its webhook by the id of a block, which keeps the URL a secret. Run it again to change the URL.
"""

import sys
from pathlib import Path

import yaml
from prefect import get_client
from prefect.blocks.webhook import Webhook
from prefect.events.schemas.automations import AutomationCore


def install(url):
    settings = yaml.safe_load(Path(__file__).with_name("notifications.yaml").read_text())
    block = Webhook(url=url, headers={"Content-Type": "application/json"})
    settings["actions"][0]["block_document_id"] = block.save("tokenloom", overwrite=True)
    with get_client(sync_client=True) as client:
        for earlier in client.read_automations_by_name(settings["name"]):
            client.delete_automation(earlier.id)
        return client.create_automation(AutomationCore(**settings))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(f"Installed the automation {install(sys.argv[1])}.")
