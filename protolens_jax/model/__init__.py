"""The equations of ProtoLens. Arrays in, arrays out."""
