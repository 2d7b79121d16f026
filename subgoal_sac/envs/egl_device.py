"""A script that prints EGL's number for the first GPU that CUDA sees, or nothing.

EGL lists every GPU, whatever CUDA_VISIBLE_DEVICES says, and in an order of its own.
"""

from ctypes import CDLL, CFUNCTYPE, POINTER, c_int, c_ssize_t, c_uint, c_void_p

EGL_CUDA_DEVICE_NV = 0x323A
LISTED = 10  # MuJoCo asks for no more


def main() -> None:
    address = CDLL("libEGL.so.1").eglGetProcAddress
    address.restype = c_void_p
    list_devices = CFUNCTYPE(c_uint, c_int, POINTER(c_void_p), POINTER(c_int))(
        address(b"eglQueryDevicesEXT")
    )
    query = CFUNCTYPE(c_uint, c_void_p, c_int, POINTER(c_ssize_t))(
        address(b"eglQueryDeviceAttribEXT")
    )
    devices, count = (c_void_p * LISTED)(), c_int()
    list_devices(LISTED, devices, count)
    for number in range(count.value):
        ordinal = c_ssize_t(-1)
        if query(devices[number], EGL_CUDA_DEVICE_NV, ordinal) and ordinal.value == 0:
            print(number)
            return


if __name__ == "__main__":
    main()
