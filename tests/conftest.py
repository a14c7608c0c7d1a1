import os

# Set before torch loads. The tests run side by side, and their tensors are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
