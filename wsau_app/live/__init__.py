"""The live loop, its recorder, and the LSL and OSC streams."""
