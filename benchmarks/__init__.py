"""Speed and error-rate benchmarks. Run each as `python -m benchmarks.NAME --help`."""
