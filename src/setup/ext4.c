#include "setup/ext4.h"

#include <ext2fs/ext2fs.h>
#include <sys/random.h>

/* Twice as many inodes as mkfs gives, since node_modules runs out of those first. */
#define BYTES_PER_INODE (8 * KIB)
#define INODE_SIZE 256

static errcode_t populate(ext2_filsys fs) {
    errcode_t code;

    if (getrandom(fs->super->s_uuid, sizeof(fs->super->s_uuid), 0) < 0 ||
        getrandom(fs->super->s_hash_seed, sizeof(fs->super->s_hash_seed), 0) < 0)
        return errno;
    fs->super->s_def_hash_version = EXT2_HASH_HALF_MD4;
    fs->super->s_max_mnt_count = -1;

    /* The first block of the first inode table holds all the reserved inodes. The kernel clears the others as it goes.
     */
    if ((code = ext2fs_allocate_tables(fs)) ||
        (code = io_channel_write_blk64(fs->io, ext2fs_inode_table_loc(fs, 0), 1, (char[EXT4_BLOCK_SIZE]){0})) ||
        (code = ext2fs_mkdir(fs, EXT2_ROOT_INO, EXT2_ROOT_INO, NULL)))
        return code;
    for (ext2_ino_t inode = 1; inode < EXT2_FIRST_INODE(fs->super); inode++)
        if (inode != EXT2_ROOT_INO)
            ext2fs_inode_alloc_stats2(fs, inode, +1, 0);
    return 0;
}

/* The journal is not cleared either: noise has neither its magic number nor its sequence. */
static errcode_t make_lasting(ext2_filsys fs, const char *directory, uid_t owner) {
    blk_t journal = (blk_t) ext2fs_default_journal_size(ext2fs_blocks_count(fs->super));
    struct ext2_inode inode;
    ext2_ino_t number;
    errcode_t code;

    if ((code = ext2fs_mkdir(fs, EXT2_ROOT_INO, 0, "lost+found")) ||
        (code = ext2fs_mkdir(fs, EXT2_ROOT_INO, 0, directory)) ||
        (code = ext2fs_lookup(fs, EXT2_ROOT_INO, directory, (int) strlen(directory), NULL, &number)) ||
        (code = ext2fs_read_inode(fs, number, &inode)))
        return code;
    inode.i_uid = inode.i_gid = (uint16_t) owner;
    return ext2fs_write_inode(fs, number, &inode)
               ?: ext2fs_add_journal_inode(fs, journal, EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK);
}

int ext4_format(const char *device, uint64_t size, Error *error) {
    return ext4_format_lasting(device, size, NULL, 0, error);
}

int ext4_format_lasting(const char *device, uint64_t size, const char *directory, uid_t owner, Error *error) {
    struct ext2_super_block wanted = {
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_log_block_size = 2,
        .s_blocks_count = (uint32_t) (size / EXT4_BLOCK_SIZE),
        .s_inodes_count = (uint32_t) (size / BYTES_PER_INODE),
        .s_inode_size = INODE_SIZE,
        .s_log_groups_per_flex = 4,
        .s_feature_compat =
            EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX | EXT4_FEATURE_COMPAT_SPARSE_SUPER2,
        .s_feature_incompat =
            EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS | EXT4_FEATURE_INCOMPAT_FLEX_BG,
        .s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
                               EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
                               EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE | EXT4_FEATURE_RO_COMPAT_GDT_CSUM,
    };
    ext2_filsys fs = NULL;

    errcode_t code = ext2fs_initialize(device, EXT2_FLAG_64BITS, &wanted, unix_io_manager, &fs);
    if (!code)
        code = populate(fs);
    if (!code && directory)
        code = make_lasting(fs, directory, owner);
    if (!code)
        code = ext2fs_set_gdt_csum(fs);
    if (!code)
        code = ext2fs_close2(fs, EXT2_FLAG_FLUSH_NO_SYNC);
    if (!code)
        return 0;

    ext2fs_free(fs);
    initialize_ext2_error_table();
    return error_set(error, ERROR_FAILED, "cannot make a file system on %s: %s", device, error_message(code));
}
