"""The programs of the corpus. To run one by hand: `python -m soak.programs.pandas_job`."""
