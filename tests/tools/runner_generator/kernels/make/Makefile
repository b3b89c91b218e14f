HIPCC ?= hipcc
TARGET = bench

$(TARGET): main.cpp square.hip
	$(HIPCC) -O2 --offload-arch=gfx950 main.cpp -o $@
