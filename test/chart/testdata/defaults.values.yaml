# The defaults alone.
