#include "base/redactor.hpp"

#include <gtest/gtest.h>

namespace shardwise {
namespace {

TEST(Redactor, KnowsAddressesAndPathsByTheirForm) {
  const std::pair<const char*, const char*> cases[] = {
      {"Using [0]eth0:10.1.2.3<0> [1]ib0:10.1.2.4<0>",
       "Using [0]eth0:address-1<0> [1]ib0:address-2<0>"},
      {"Bootstrap: Using eth0:fe80::a00:27ff:fe4e:66a1%eth0<0>",
       "Bootstrap: Using eth0:address-1%eth0<0>"},
      {"link/ether 0c:42:a1:7b:00:1e, GUID 0x0c42a103007b001e", "path-1 address-1, GUID address-2"},
      {"inet 192.168.7.20/24 goes to 2001:db8::7.", "inet path-1 goes to address-1."},
      {"mail ada@lab.example or see https://wiki.lab/x.", "mail address-1 or see address-2."},
      {"--config=/home/ada/secret-project/big.yaml --out ~/runs/7",
       "--config=folder-1/file-1.yaml --out path-1"},
      {"LD_LIBRARY_PATH=/home/ada/lib:/opt/amazon/efa/lib",
       "LD_LIBRARY_PATH=path-1:/opt/amazon/efa/lib"},
      {R"(opened C:\Users\ada\train.py and ada/runs/train.py)",
       "opened folder-1/train.py and folder-2/train.py"},
      {"${WORK}/ada/data is not /dev/shm/ada-cache", "${WORK}path-1 is not path-2"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(Redactor().redact(text), expected);
}

TEST(Redactor, KnowsAHostByWhereItStands) {
  const std::pair<const char*, const char*> cases[] = {
      {"export MASTER_ADDR=orion; ping orion", "export MASTER_ADDR=host-1; ping host-1"},
      {"torchrun --rdzv_endpoint orion:29500 train.py",
       "torchrun --rdzv_endpoint host-1:29500 train.py"},
      {"orion:12:13 [0] NCCL WARN connect to vega<4021> failed",
       "host-1:12:13 [0] NCCL WARN connect to host-2<4021> failed"},
      {"#SBATCH --nodelist=dgx[01-04,07] and not dgx09",
       "#SBATCH --nodelist=hosts-1 and not host-1"},
      {"mpirun -H orion:8,vega:8 all_reduce_perf", "mpirun -H host-1:8,host-2:8 all_reduce_perf"},
      {"it ran on login.physics.example.edu, as before", "it ran on host-1, as before"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(Redactor().redact(text), expected);
}

TEST(Redactor, HidesWhatItWasToldWhereverItStands) {
  Redactor redactor;
  redactor.add_host("lyra-07.rack3.example");
  redactor.add_path("/my runs/ada's job.sh");
  EXPECT_EQ(
      redactor.redact("lyra-07.rack3.example, lyra-07, lyra-12.rack9.example, lyra-07.rac..."),
      "host-1, host-1, host-2, host-1...");
  EXPECT_EQ(redactor.redact("/my runs/ada's job.sh is ada's job.sh:4"),
            "folder-1/file-1.sh is file-1.sh:4");
  EXPECT_EQ(redactor.redact("nccl_lyra-07_1"), "nccl_host-1_1");
}

TEST(Redactor, LeavesWhatADiagnosisNeeds) {
  Redactor redactor;
  redactor.add_host("localhost");
  redactor.add_host("node");
  redactor.add_host("h1");
  redactor.add_path("runs/torchtitan");
  for (const char* text :
       {"NET/IB/0/GDRDMA and P2P/IPC/read at 12.5 GB/s, 3/100 [00:41<22:10, 8.2s/it]",
        "NCCL 2.21.5+cuda12.4 on one node at 127.0.0.1, localhost, at 12:30:45",
        "mlx5_0:1 in /sys/class/infiniband, /dev/shm and /etc/nccl.conf.",
        "torchtitan on NVIDIA H100", "aten::add, c10d::allreduce_ and torch.distributed.fsdp"}) {
    EXPECT_EQ(redactor.redact(text), text);
  }
}

}  // namespace
}  // namespace shardwise
