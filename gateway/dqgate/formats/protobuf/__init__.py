"""Protobuf, with no protoc.

`files` builds descriptors from what the registry holds, through `parsing` where that is text. The
protobuf library decodes messages, once `counting` has bounded them; `scanning` and `values` turn
them into a rule's values, and `editing` turns changed values back.
"""

from dqgate.formats.protobuf.codec import ProtobufSchema

__all__ = ["ProtobufSchema"]
