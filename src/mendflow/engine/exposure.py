"""Keeps a label or a key from showing a credential, which is masked in the input only for its place there."""

from mendflow.base.errors import Failed
from mendflow.base.values import Json
from mendflow.definition.expressions.runtime import as_text
from mendflow.definition.tree import Template
from mendflow.secrets import Vault
from mendflow.secrets.credentials import MASK, may_reach_credential


def harmless(vault: Vault, template: Template, names: dict[str, Json], text: str) -> str:
    """`text`, which the template gave, unless that would show more than the masked data does."""
    if not may_reach_credential(str(template.source)):
        return text
    data = {name: names[name] for name in template.names & names.keys() if not callable(names[name])}
    if (masked := vault.mask(data)) is data:
        return text
    try:
        seen = as_text(template.render(names | masked))
    except (Failed, ValueError):
        return MASK
    return text if vault.mask_text(text) == seen else seen
