"""Decodes the FlexBuffers maps that ops carry, which may be any bytes."""

from typing import Any

from flatbuffers import flexbuffers

_VALUES_PER_BYTE = 4


def decoded_map(data: bytes) -> dict[str, Any]:
    """Empty, unless the bytes are a sound map.

    Entries may share a vector, so a few nested ones could stand for billions of values.
    """
    left = _VALUES_PER_BYTE * len(data)

    def decoded(entry: Any) -> Any:
        nonlocal left
        left -= 1 + entry.IsKey * len(data) // 2048  # the decoder copies all that follows a key
        if left < 0:
            raise ValueError("it holds more values than its size allows")
        if entry.IsMap:
            pairs = zip(entry.AsMap.Keys, entry.AsMap.Values, strict=False)
            return {decoded(key): decoded(value) for key, value in pairs}
        if entry.IsVector or entry.IsTypedVector:
            return list(map(decoded, entry.AsVector if entry.IsVector else entry.AsTypedVector))
        value = entry.Value
        if entry.IsKey and not value.isprintable():  # Python quotes a wrong keyword raw
            raise ValueError("a key is no name")
        left -= len(value) // 16 if isinstance(value, str | bytes) else 0
        return value

    try:
        root = flexbuffers.GetRoot(data)
        return dict(decoded(root)) if root.IsMap else {}
    except Exception:  # the decoder has no error of its own
        return {}
