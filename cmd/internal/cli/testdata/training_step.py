"""One of two ranks that train a small transformer on the first GPU.

For each line of its input it takes a step, and prints the seconds that the step took.
"""

import sys
import time

import torch
import torch.distributed as dist

WIDTH, HEADS, LAYERS, BATCH, TOKENS = 1024, 16, 2, 64, 512


def main(rank: int, store: str) -> None:
    gpu = torch.device("cuda:0")
    dist.init_process_group("nccl", f"file://{store}", rank=rank, world_size=2, device_id=gpu)
    layers = [
        torch.nn.TransformerEncoderLayer(WIDTH, HEADS, dropout=0, batch_first=True, device=gpu, dtype=torch.bfloat16)
        for _ in range(LAYERS)
    ]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(BATCH, TOKENS, WIDTH, device=gpu, dtype=torch.bfloat16)
    for _ in sys.stdin:
        began = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        dist.all_reduce(loss.detach())
        torch.cuda.synchronize()
        print(time.perf_counter() - began, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
