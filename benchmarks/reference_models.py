"""The five public models that the tests compare with WeightWatcher."""

MODELS = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "microsoft/resnet-50",
    "sentence-transformers/all-MiniLM-L6-v2",
]
