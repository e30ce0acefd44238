"""The values of the setting `learner.network`."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from convlab_bpl.errors import InputError, make_unknown_name_error

# The policy class of each built-in network. A `module:Class` network has that of `gru`.
POLICY_CLASSES = {
    "mlp": "convlab_bpl.policies.mlp:Policy",
    "relational": "convlab_bpl.policies.relational:RelationalPolicy",
    "gru": "convlab_bpl.policies.torch_policy:TorchPolicy",
}


def _validate_name(name: str) -> str:
    """Check only the syntax: settings are also read from run directories, which import nothing."""
    if name not in POLICY_CLASSES and not all(name.partition(":")):
        raise make_unknown_name_error("network", name, [*POLICY_CLASSES, "your_module:YourClass"])
    return name


NetworkName: TypeAlias = Annotated[str, AfterValidator(_validate_name)]
# The `module:Class` networks that the user has named, and that may therefore be imported.
NamedNetworks: TypeAlias = str | Sequence[str] | None


def resolve_stored_network(stored_name: str, named_networks: NamedNetworks) -> str:
    """Return the network to use for a policy file that names `stored_name`.

    A file must not cause an import, so a custom network must be one of `named_networks`. Its
    module may have another name than in training.
    """
    if ":" not in _validate_name(stored_name):
        return stored_name
    names = [named_networks] if isinstance(named_networks, str) else list(named_networks or ())
    suffix = ":" + stored_name.partition(":")[2]
    matches = [stored_name] if stored_name in names else [n for n in names if n.endswith(suffix)]
    if len(matches) != 1:
        raise InputError(
            f"it has the custom network {stored_name!r}, which is imported only if you name it. "
            f"If you trust that code, pass --network {stored_name}, or network= in Python"
            + (f"; got {', '.join(names)}" if names else "")
        )
    return matches[0]
