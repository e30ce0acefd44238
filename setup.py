import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="convlab-bpl",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "convlab_bpl/core/version.py").read_text())[
        0
    ],
    description="Goal curricula for task-oriented dialogue policies, as a ConvLab-2 extension",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    classifiers=[f"Programming Language :: Python :: 3.{minor}" for minor in (11, 12, 13)],
    packages=[*find_packages(include=["convlab_bpl*"]), "convlab_bpl.policy_configs"],
    package_dir={"convlab_bpl": "convlab_bpl", "convlab_bpl.policy_configs": "policy_configs"},
    package_data={
        "": ["py.typed", "*.toml", "sweeps/*.toml", "*.html", "web/*", "examples/*.toml"]
    },
    entry_points={"console_scripts": ["convlab-bpl = convlab_bpl.cli:main"]},
    install_requires=[
        "cachetools>=5",
        "filelock>=3.12",
        "jinja2>=3.1",
        "joblib>=1.5",
        "matplotlib>=3.10",
        "numba>=0.61",
        "numpy>=2.0",
        "openpyxl>=3.1",
        # Downloads the MultiWOZ data. A virtual environment made by uv has no pip.
        "pip>=23",
        "platformdirs>=4",
        "price-parser>=0.5",
        "pydantic>=2.7,<3",
        "pyspellchecker>=0.8",
        "rapidfuzz>=3",
        "regex>=2024.4",
        "requests>=2.32",
        "rich>=13",
        "safetensors>=0.4",
        "scipy>=1.13",
        "text2num>=3",
        "threadpoolctl>=3.5",
        "torch>=2.6",
        "transformers>=4.50",
        "typer>=0.16",
        "urllib3>=2.6.3",
    ],
    extras_require={
        # What ConvLab-2's act-level modules import. ConvLab-2 itself is on no package index.
        "convlab2": [
            "boto3",
            "fuzzywuzzy",
            # Older ones may fail to import, and ConvLab-2 then scores with another matcher.
            "python-Levenshtein>=0.25",
            "requests",
            "scikit-learn",
            "tqdm",
        ],
        # The same for ConvLab-3, whose release on PyPI needs an older PyTorch than we do.
        "convlab3": [
            "boto3",
            "fuzzywuzzy",
            "nltk",
            "python-Levenshtein>=0.25",
            "requests",
            "sentence-transformers",
            "tqdm",
        ],
        "gym": ["gymnasium>=1.1"],
        "llm": ["openai>=1.45"],
        "cluster": ["distributed>=2024.8"],
        "tensorboard": ["tensorboardX>=2.6"],
        "web": ["flask>=3.1", "waitress>=3.0.1"],
        "dev": [
            "build",
            "hypothesis",
            "import-linter",
            "inflect",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "sb3-contrib",
            "stable-baselines3",
            "types-cachetools",
            "types-regex",
        ],
    },
)
