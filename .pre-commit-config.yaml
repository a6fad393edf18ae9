# These use the project's own tools, so commit with its environment activated.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: pairs
        name: both files of each notebook agree (mend with narith reproduce)
        entry: pytest -q tests/test_project.py::test_both_files_of_a_pair_agree
        language: system
        files: ^notebooks/[^/]+\.(py|ipynb)$
        pass_filenames: false
