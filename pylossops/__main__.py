"""``python -m pylossops`` prints how the library runs on this machine."""

from . import cuda, info


def _main() -> None:
    for key, value in info().items():
        print(f"{key}: {value}")
    try:
        for number, name in enumerate(cuda._gpu_names()):
            print(f"cuda:{number}: {name}")
    except cuda.CudaError as error:
        print(f"gpus: none ({str(error).partition(': ')[2]})")


if __name__ == "__main__":
    _main()
