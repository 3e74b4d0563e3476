/* Prints the slicing-by-16 tables of CRC-32, which the XDP object carries as constants. */
#include <stdint.h>
#include <stdio.h>

#define REFLECTED_POLYNOMIAL 0xedb88320u

int main(void)
{
	for (uint32_t row = 0; row < 16; row++) {
		printf("{\n");
		for (uint32_t byte = 0; byte < 256; byte++) {
			uint32_t crc = byte;

			for (uint32_t bit = 0; bit < 8 * (row + 1); bit++)
				crc = crc >> 1 ^ (crc & 1 ? REFLECTED_POLYNOMIAL : 0);
			printf("0x%08x,%c", crc, byte % 8 == 7 ? '\n' : ' ');
		}
		printf("},\n");
	}
	return fflush(stdout) != 0;
}
