"""Writes protobuf by hand, for encodings and sizes that the `onnx` package never produces."""


def varint(value):
    value &= 2**64 - 1
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def key(number, wire_type):
    return varint(number << 3 | wire_type)


def header(number, size):
    """What precedes `size` bytes of a string or message."""
    return key(number, 2) + varint(size)


def field(number, value):
    """An integer, or the bytes of a string or message."""
    return key(number, 0) + varint(value) if isinstance(value, int) else header(number, len(value)) + value


def reversed_fields(message):
    """The bytes of a message and all those in it, with the highest field numbers first."""
    encoded = b""
    for descriptor, value in reversed(message.ListFields()):
        if descriptor.message_type is None:
            encoded += type(message)(**{descriptor.name: value}).SerializeToString()
        else:
            for item in value if descriptor.is_repeated else [value]:
                encoded += field(descriptor.number, reversed_fields(item))
    return encoded
