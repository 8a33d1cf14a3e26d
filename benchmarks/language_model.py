"""The example of that name, where `transformers` is installed."""

from importlib.util import find_spec


def main():
    if not find_spec("transformers"):
        print("\nSkipped: the language model needs `pip install transformers`.")
        return
    from examples import language_model

    print("\n## distilgpt2 with 16 units for each of GELU, exp and 1/sqrt\n")
    language_model.main()
